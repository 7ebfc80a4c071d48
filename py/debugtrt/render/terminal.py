"""Print a document or a line: as JSON, or as text that is in colour on a terminal."""

from __future__ import annotations

import json
import os
import sys

from ..format.from_core import printable
from ..query.document import Document

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


def show(document: Document, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(document.to_dict(), indent=2))
    else:
        for text, style in document.lines():
            say(text, style)


def say(line: str = "", style: str | None = None) -> None:
    """Print one line. A name in it can neither steer the terminal nor start another line."""
    line = printable(line)
    if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        line = f"\x1b[{_CODES[style]}m{line}\x1b[0m"
    print(line)


def say_lines(text: str, style: str | None = None) -> None:
    """Print several lines. Use this only if debugtrt itself wrote every line break."""
    for line in text.split("\n"):
        say(line, style)
