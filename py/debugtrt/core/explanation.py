"""The layout of an answer: a sentence, then labelled rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from .text import printable

NOTE_TITLE = "Torch-TensorRT failed in stage"


class CodeLine(Protocol):
    """Prints as `file.py:LINE`."""

    @property
    def text(self) -> str: ...


def layout(headline: str, rows: Iterable[tuple[str, str | None]]) -> str:
    return "\n".join(map(printable, [headline, *row_lines(rows)]))


def row_lines(rows: Iterable[tuple[str, str | None]]) -> list[str]:
    """Rows with no text are left out. A label that repeats is shown once."""
    lines, last = [], None
    for label, text in rows:
        if text:
            lines.append(f"  {'' if label == last else label:<11} {text}")
            last = label
    return lines


def code_row(source: CodeLine | None, module: str | None) -> str:
    parts = [str(source), source.text] if source else ["unknown"]
    parts.append(f"in module {module}" if module else "")
    return "   ".join(part for part in parts if part)


def failure_headline(node: str | None, tripped: str | None, reason: str) -> str:
    if node is None:
        return f"No node is named by this failure: {reason}"
    if tripped and tripped != node:
        return f"{tripped} failed, but the cause is {node}: {reason}"
    return f"{node} failed: {reason}"


def failure_rows(
    op: str | None,
    origin: Iterable[tuple[str, str | None]],
    layer: str | None,
    reason: str,
    tensorrt: Iterable[str],
    workaround: str | None,
) -> list[tuple[str, str | None]]:
    """The rows below `failure_headline`. `origin` starts with the user's line."""
    # Once a layer is named, TensorRT's other errors only follow from that layer's.
    logged = [] if layer else [text for text in tensorrt if text not in reason]
    rows = list(origin)
    return [
        *rows[:1],
        ("workaround", workaround),
        *rows[1:],
        ("op", op),
        ("layer", layer),
        *(("TensorRT", text) for text in logged),
    ]


def add_note(error: BaseException, note: str) -> None:
    """Attach `note`, in place of an earlier note on the failure. Only Python 3.11+ prints it."""
    notes = getattr(error, "__notes__", [])
    vars(error)["__notes__"] = [
        *(n for n in notes if not n.startswith(NOTE_TITLE)),
        note,
    ]
