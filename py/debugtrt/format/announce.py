"""Print a line to standard error, without ever raising."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .from_core import printable


def announce(text: str) -> None:
    """If the terminal has gone or the stream is closed, the line is silently dropped."""
    stream = sys.stderr
    if stream is None:
        return
    with suppress(OSError, ValueError):
        stream.flush()
        is_own = stream is sys.__stderr__
        if is_own and sys.platform != "win32":
            # Bypass the buffer: if Python can't flush it at exit, the exit status becomes 120.
            data = f"{text}\n".encode(stream.encoding, "backslashreplace")
            while data:
                data = data[os.write(stream.fileno(), data) :]
        else:
            print(text, file=stream, flush=True)


def tell(*lines: str) -> None:
    """Announce lines that may hold a user's text, with control characters escaped."""
    announce("\n".join(map(printable, lines)))
