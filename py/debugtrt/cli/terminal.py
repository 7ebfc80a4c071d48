"""Print text, in colour on a terminal."""

from __future__ import annotations

import json
import os
import sys

from ..format.announce import announce
from ..format.from_core import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


def say(line: str = "", style: str | None = None) -> None:
    """Print one line. A name in it can neither steer the terminal nor start another line."""
    line = printable(line)
    if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        line = f"\x1b[{_CODES[style]}m{line}\x1b[0m"
    print(line)


def say_lines(text: str, style: str | None = None) -> None:
    """For text whose line breaks are all ours: its maker has spelled out those in names."""
    for line in text.split("\n"):
        say(line, style)


def say_answer(text: str, style: str) -> None:
    """The same, with the first line in `style`."""
    headline, _, rest = text.partition("\n")
    say(headline, style)
    if rest:
        say_lines(rest)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def tell(*lines: str) -> None:
    """`say` to standard error, which leaves standard output to the results."""
    announce("\n".join(map(printable, lines)))
