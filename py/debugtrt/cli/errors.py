"""Which errors get one line, and no traceback."""

from __future__ import annotations

import errno
import sys


class UsageError(Exception):
    """The command can't do what it was asked. The message says what to do instead."""


def is_user_error(error: Exception) -> bool:
    """Whether to print just the message. debugtrt's own errors and OSErrors are meant for users."""
    return isinstance(error, OSError) or type(error).__module__.startswith("debugtrt.")


def is_broken_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and not error.filename:
        return error.errno in (errno.EINVAL, errno.EPIPE)
    return isinstance(error, BrokenPipeError)
