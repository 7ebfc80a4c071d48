"""An answer, as data for programs and as lines for people.

Code that words an answer escapes nothing. Escaping happens once, where the answer is shown: in
`Document.text`, in `render/terminal.py`, and in the page, which uses only text nodes.
"""

from __future__ import annotations

import html
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..format.from_core import printable, row_lines

# A line of text and its style: "bold", "dim", "red", "green", "yellow" or None.
Line = tuple[str, str | None]
Rows = list[tuple[str, str | None]]  # (label, text); a row with no text is not shown


class Mention(NamedTuple):
    """Words that stand for something in a compile. The page makes a link of them."""

    text: str
    kind: str  # "node", "stage", "line", "module" or "kernel"; "code" leads nowhere
    key: Hashable = None  # an id, an index, a `SourceLine` or a module's path


class Phrase(str):
    """A `str` that also knows which of its words are mentions. Only the page uses the mentions."""

    pieces: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Phrase:
        pieces = tuple(piece for part in parts for piece in pieces_of(part) if piece)
        texts = (piece if isinstance(piece, str) else piece.text for piece in pieces)
        phrase = super().__new__(cls, "".join(texts))
        phrase.pieces = pieces
        return phrase


def pieces_of(text: str | Mention) -> tuple[str | Mention, ...]:
    return text.pieces if isinstance(text, Phrase) else (text,)


class Document:
    def lines(self) -> Iterable[Line]:
        raise NotImplementedError

    def to_dict(self) -> Any:
        """What `--json` prints."""
        return self

    @property
    def text(self) -> str:
        return "\n".join(printable(text) for text, _ in self.lines())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython shows this in a terminal, and `_repr_html_` in a notebook."""
        printer.text(self.text)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(self.text)}</pre>'


class _Worded(Document):
    """Plain data, together with the function that turns it into lines of text."""

    def __init__(self, data: Any, wording: Callable[[Any], Iterable[Line]]) -> None:
        super().__init__(data)  # type: ignore[call-arg]
        self._wording = wording

    def lines(self) -> Iterable[Line]:
        return self._wording(self)


class DictDocument(_Worded, dict[str, Any]):
    pass


class ListDocument(_Worded, list[dict[str, Any]]):
    pass


@dataclass(frozen=True, repr=False)
class Answer(Document):
    """What `why` says: a sentence, and then labelled rows."""

    # "node", "nodes", "ambiguous", "failure", "finding", "logged", "unfinished",
    # "unchecked" or "success"
    kind: str
    headline: str
    rows: Rows = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    others: list[Answer] = field(default_factory=list)  # what else the run has to say
    footnote: str | None = None

    def lines(self) -> Iterator[Line]:
        yield self.headline, "bold"
        yield from plain(row_lines(self.rows))
        for other in self.others:
            yield from [("", None), *other.lines()]
        if self.footnote:
            yield from plain(["", self.footnote])

    def __repr__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        data = {"kind": self.kind, "headline": self.headline, **self.data}
        if self.others:
            data["others"] = [other.to_dict() for other in self.others]
        return {**data, "note": self.footnote} if self.footnote else data


def plain(texts: Iterable[str]) -> Iterator[Line]:
    return ((text, None) for text in texts)
