"""Keep text from a user's model from acting on a terminal."""

from __future__ import annotations


def printable(text: str) -> str:
    """`text` with newlines and escape codes spelled out, so that it can't forge output."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
