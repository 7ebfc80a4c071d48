"""How a compile ended, and when two failures are the same."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...format.findings import FAULT, Finding, Place
from ...format.from_core import is_segment
from ...format.tensor_text import without_values

CRASH, HANG = "crash", "hang"
_LISTS = ("cause", "suspects", "traceback")


class ReduceError(Exception):
    """There is nothing to reduce, or no way to. The message says what to do."""


@dataclass(frozen=True)
class Failure:
    """Two are equal if they are the same failure."""

    phase: str
    step: str  # the pass or the step; "" for an engine's build, whose name depends on its place
    kind: str  # the exception's type, CRASH or HANG
    cause: tuple[str, ...]
    message: str = field(compare=False)
    suspects: tuple[str, ...] = field(default=(), compare=False)  # the program's nodes
    finding: Mapping[str, Any] = field(default_factory=dict, compare=False)  # Verify's
    traceback: tuple[str, ...] = field(default=(), compare=False)  # see `frame_text`
    # `message` without the user's own text and values, if it may hold any.
    public: str | None = field(default=None, compare=False)

    def for_sharing(self) -> Failure:
        return replace(self, message=self.public or self.message)

    def to_finding(self) -> Finding:
        """As a trial records it."""
        place = Place(phase=self.phase, stage=self.step)
        facts = {key: getattr(self, key) for key in (*_LISTS, "finding", "public")}
        return Finding(self.kind, self.message, FAULT, place, facts=facts)

    @classmethod
    def from_finding(cls, found: Finding) -> Failure:
        cause, suspects, traceback = (tuple(found.facts.get(key, ())) for key in _LISTS)
        where = found.place.phase or "", found.place.stage or ""
        verified = found.facts.get("finding", {})
        failure = cls(
            *where, found.kind, cause, found.message, suspects, verified, traceback
        )
        return replace(failure, public=found.facts.get("public"))

    def __str__(self) -> str:
        return f"in {' '.join(filter(None, (self.phase, self.step)))}: {self.message}"


def frame_text(file: str, line: object, function: str) -> str:
    """With no folder of this machine, since the report is for a public tracker."""
    _, in_package, path = file.replace("\\", "/").rpartition("-packages/")
    return f"{path if in_package else path.rpartition('/')[2]}:{line} in {function}"


def step_of(stage: str) -> str:
    return "" if is_segment(stage) else stage


def without_names(text: str, layers: Iterable[str], nodes: Iterable[str]) -> str:
    """`text` less what depends on where in a model the failure is. Sizes and codes stay."""
    text = without_values(text)  # or no other weights would fail the same way
    for layer in sorted(
        (name for name in layers if name in text), key=len, reverse=True
    ):
        text = text.replace(layer, "<layer>")
    text = re.sub(r"\b0x[0-9a-f]{6,}|Unnamed Layer\* \d+", "<id>", text)
    names = set(nodes)

    def blank(word: re.Match[str]) -> str:
        generated = re.fullmatch(r"[su]\d+|output\d+|_\w*\d\w*", word[0])
        return "<name>" if generated or word[0] in names else word[0]

    # A bare word such as `sum` may be a node's name or plain English. It stays unless quoted.
    return re.sub(r"(?<=[%'\"])\w+|\b\w*[\d_]\w*", blank, text)
