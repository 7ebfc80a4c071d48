"""The tables that a compile's data refers to by number, so that what repeats is stored once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from ..format.call_stacks import package_of
from ..format.from_core import SourceLine
from ..query.document import Mention, Rows, pieces_of

T = TypeVar("T", bound=Hashable)


class Numbering(Generic[T]):
    """Numbers its values in order of first use. None is -1."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def __call__(self, value: T | None) -> int:
        if value is None:
            return -1
        return self.numbers.setdefault(value, len(self.numbers))


class Tables:
    """Strings, source lines, call stacks and worded rows. See `page/types.d.ts`."""

    def __init__(self) -> None:
        self.text: Numbering[str] = Numbering()
        self.sources: list[list[Any]] = []
        self._lines: Numbering[tuple[str, int]] = Numbering()
        self._stacks: Numbering[tuple[int, ...]] = Numbering()
        self._rows: Numbering[tuple[Any, ...]] = Numbering()

    def to_dict(self) -> dict[str, Any]:
        return {
            "strings": list(self.text.numbers),
            "sources": self.sources,
            "stacks": list(self._stacks.numbers),
            "rows": list(self._rows.numbers),
        }

    def line(self, source: SourceLine | None) -> int:
        """The line's number in `sources`. A line gets the same number with or without its text."""
        if source is None:
            return -1
        number = self._lines((source.file, source.line))
        if number == len(self.sources):
            self.sources.append([*source, package_of(source)])
        self.sources[number][2] = self.sources[number][2] or source.text
        return number

    def stack(self, lines: tuple[SourceLine, ...]) -> int:
        return self._stacks(tuple(map(self.line, lines)) or None)

    def rows(self, rows: Rows) -> list[int]:
        """The numbers of `rows`. As in the terminal, rows with no text are left out."""
        return [
            self._rows((self.text(label), *self.phrase(text)))
            for label, text in rows
            if text
        ]

    def phrase(self, text: str) -> list[Any]:
        return [
            self.text(piece) if isinstance(piece, str) else self._mention(piece)
            for piece in pieces_of(text)
        ]

    def _mention(self, mention: Mention) -> tuple[int, str, Hashable]:
        text, kind, key = mention
        if isinstance(key, SourceLine):
            key = self.line(key)
        elif isinstance(key, str):
            key = self.text(key)
        return self.text(text), kind, key
