"""Replace each number and string by its type, in text that `core.values.describe` wrote.

So `('Dear Ann', 3, (2,)@int64)` becomes `(<str of 8>, <int>, (2,)@int64)`. Shapes, devices and
the keys of dicts stay. Whether a text must go through this is for the caller to decide, by
where the text came from.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

_SHAPE = r"\((?:[^()'\"]|\((?:[^()'\"]|\([^()'\"]*\))*\))*\)"
_HARMLESS = (
    rf"{_SHAPE}@(?!SymBool|SymFloat)[\w.?]+"
    r"|(?:\d+\*)?s\d[s\d +*/-]{0,80}@SymInt"  # arithmetic on the inputs' sizes
    r"|device\(type='\w+'(?:, index=\d+)?\)|<[\w +]+(?: #\d+)?>"
)
# `describe` cuts a long string off after 200 characters, which drops its closing quote.
_WHOLE = r"(?:(?!(?P=quote))[^\\]|\\.){0,198}(?P=quote)"
_STRING = rf"""(?<!\w)b?(?P<quote>['"])(?:{_WHOLE}|[^\0]{{0,199}}(?:\.\.\.)?)"""
_VALUE = re.compile(
    rf"(?P<harmless>{_HARMLESS})|(?P<string>{_STRING})(?P<key>: )?"
    r"|(?<![\w.])-?\d+(?P<fraction>(?:\.\d+)?e[-+]\d+|\.\d+)?j?",
    re.DOTALL,
)


@functools.lru_cache(maxsize=4096)
def without_python_values(text: str) -> str:
    return _VALUE.sub(_type_of, text)


def without_strings(text: str) -> str:
    """Like `without_python_values`, but numbers stay."""
    return _VALUE.sub(
        lambda found: _type_of(found) if found["string"] else found[0], text
    )


def without_numbers(text: str) -> str:
    """Like `without_python_values`, but strings stay."""
    return _VALUE.sub(
        lambda found: found[0] if found["string"] else _type_of(found), text
    )


def strings_in(text: str) -> Iterator[str]:
    """The pieces of the strings in `text` between quotes and escapes, as a message has them."""
    for found in _VALUE.finditer(text):
        yield from re.split(r"""['"]|\\.|\.\.\.""", found["string"] or "")


def _type_of(found: re.Match[str]) -> str:
    if found["harmless"] or found["key"]:
        return found[0]
    if string := found["string"]:
        is_whole = len(string) <= 201 and string.endswith(found["quote"])
        return f"<str of {len(string.lstrip('b')) - 2 if is_whole else '199+'}>"
    return "<float>" if found["fraction"] else "<int>"
