"""Which line of a call stack is the user's own, and which a library's."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from .from_core import SourceLine, code_row

_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")


@functools.lru_cache(maxsize=4096)
def package_of(line: SourceLine) -> str | None:
    """The installed package that the line is in, judged by the file's path alone."""
    found = _INSTALLED.search(line.file)
    return found[1] if found else None


def users_line(stack: Sequence[SourceLine]) -> SourceLine | None:
    """The innermost line outside installed packages. `stack` lists the outermost first."""
    return next((line for line in reversed(stack) if not package_of(line)), None)


def library_row(stack: Sequence[SourceLine]) -> str | None:
    """A row for the stack's innermost line, or None unless that line is in a library."""
    package = package_of(stack[-1]) if stack else None
    return package and f"{package}: {code_row(stack[-1], None)}"


def code_rows(
    stack: Sequence[SourceLine], module: str | None, caller: str | None = None
) -> list[tuple[str, str | None]]:
    """The "your code" and "library" rows for a call stack.

    `caller` is the line that asked for the compile. It is shown if the whole stack is library
    code.
    """
    own = users_line(stack)
    row = code_row(own, module)
    if stack and own is None:
        where = f"none in the model, which {caller} compiles" if caller else "none"
        row = row.replace("unknown", where, 1)
    return [("your code", row), ("library", library_row(stack))]
