"""Which errors get one line, and no traceback."""

from __future__ import annotations


class UsageError(Exception):
    """The command can't do what it was asked. The message says what to do instead."""


def is_user_error(error: Exception) -> bool:
    """debugtrt's own errors are all written for the user, and so are the system's."""
    return isinstance(error, OSError) or type(error).__module__.startswith("debugtrt.")
