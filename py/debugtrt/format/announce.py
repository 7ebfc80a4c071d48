"""Print a line to standard error, come what may."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from .from_core import printable


def announce(text: str) -> None:
    """A terminal that has gone, or a closed stream, loses the line and nothing else."""
    stream = sys.stderr
    if stream is None:
        return
    with suppress(OSError, ValueError):
        stream.flush()
        is_own = stream is sys.__stderr__
        if is_own and sys.platform != "win32":
            # Past the buffer: text stuck in it would make the exit status 120.
            data = f"{text}\n".encode(stream.encoding, "backslashreplace")
            while data:
                data = data[os.write(stream.fileno(), data) :]
        else:
            print(text, file=stream, flush=True)


def tell(*lines: str) -> None:
    """Announce lines that may hold a user's text, which must not steer the terminal."""
    announce("\n".join(map(printable, lines)))
