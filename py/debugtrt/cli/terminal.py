"""Print text, in colour on a terminal."""

from __future__ import annotations

import json
import os
import re
import sys

from .._announce import announce

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names and source lines come from users, and must not steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str = "", style: str | None = None) -> None:
    text = printable(text)
    if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_CODES[style]}m{text}\x1b[0m"
    print(text)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def tell(text: str) -> None:
    """Print to standard error, which leaves standard output to the results."""
    announce(printable(text))
