"""The part of an exception's message that is known to be no text or value of the user's."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from collections.abc import Container, Iterable

from ...format.sharing import LEFT_OUT
from ...graphs.hook_api import first_line, is_library_file
from .frames import frames_of, is_ours, statements_in

# An op, a dtype or the symbol of a size.
_TORCHS_NAME = re.compile(
    r"(?:torch\.ops\.)?aten\.\w+\.\w+|torch\.(?:b?float|u?int|complex|bool)\d*|[su]\d+"
)
# The messages of Python itself that quote nothing but types.
_ABOUT_TYPES = re.compile(
    r"unsupported operand type\(s\) for \S{1,3}: '[\w.]+' and '[\w.]+'"
    r"|'\S{1,2}' not supported between instances of '[\w.]+' and '[\w.]+'"
    r"|'[\w.]+' object (?:is not (?:iterable|callable|subscriptable)"
    r"|cannot be interpreted as an integer)|object of type '[\w.]+' has no len\(\)"
    r"|(?:list|tuple) index out of range|division by zero"
)
# The least length of a string that counts anywhere in a file. A shorter one counts only in a
# statement that is running.
_SENTENCE = 10


def public_text(error: BaseException, names: Container[str] = ()) -> str:
    """`first_line(error)`, with only the words that the running code spells out itself.

    Only the code of torch, Torch-TensorRT and debugtrt counts. Between such words, a word from
    `names` is kept, as is one of torch's own names.
    """
    kind, _, text = first_line(error).partition(": ")
    if not text or _ABOUT_TYPES.fullmatch(text) or _is_librarys_attribute(error):
        return first_line(error)
    phrases: set[str] = set()
    for frame, line in frames_of(error):
        if is_library_file(file := frame.f_code.co_filename) or is_ours(file):
            running = (
                statement
                for statement in statements_in(file)
                if statement.lineno <= line <= (statement.end_lineno or 0)
                and not hasattr(statement, "body")
            )
            phrases |= _strings(running) | _sentences(file)
    known = sorted(
        (p for p in phrases if len(p) > 3 and p in text), key=len, reverse=True
    )
    pieces = re.split(f"({'|'.join(map(re.escape, known))})", text) if known else [text]
    for place, gap in list(enumerate(pieces))[::2]:
        word = gap.strip(" .,:;'\"`()[]%")
        if word and word not in names and not _TORCHS_NAME.fullmatch(word):
            is_nested = re.search(r"""['"`()\[\]]""", word)  # its closing mark goes too
            pieces[place] = gap.replace(
                gap.strip(" .,:;") if is_nested else word, LEFT_OUT
            )
    return f"{kind}: {''.join(pieces)}"


def _is_librarys_attribute(error: BaseException) -> bool:
    """Whether it is Python's own message about an attribute that the library's line names."""
    missing = re.fullmatch(r"'[\w.]+' object has no attribute '(\w+)'", str(error))
    if not missing or not (frames := frames_of(error)):
        return False
    file, line = frames[-1][0].f_code.co_filename, frames[-1][1]
    return is_library_file(file) and f".{missing[1]}" in linecache.getline(file, line)


def _strings(statements: Iterable[ast.stmt]) -> set[str]:
    return {
        line.strip()
        for statement in statements
        for part in ast.walk(statement)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
        for line in part.value.split("\n")
    }


@functools.lru_cache(maxsize=32)
def _sentences(file: str) -> set[str]:
    """The file's longer strings, since a message is often built before the line that raises it."""
    outermost = (
        statement for statement in statements_in(file) if not statement.col_offset
    )
    return {text for text in _strings(outermost) if len(text) >= _SENTENCE}
