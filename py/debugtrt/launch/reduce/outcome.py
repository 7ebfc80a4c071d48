"""How a compile ended, and when two failures are the same.

A trial's failure is a `Finding`: Verify's own, or one whose kind is an exception's type, CRASH or
HANG. These are its facts:

    same_if     texts that another failure must share to be the same one
    suspects    the program's nodes to start from
    traceback   frames, as `frame_text` gives them
    public      the message without the user's own text and values, if it may hold any
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ...format.findings import FAULT, FAULT_KINDS, Finding, Place
from ...format.from_core import is_segment
from ...format.tensor_text import without_values

CRASH, HANG = "crash", "hang"


class ReduceError(Exception):
    """There is nothing to reduce, or no way to. The message says what to do."""


def failure(
    kind: str, message: str, phase: str, stage: str = "", **facts: Any
) -> Finding:
    return Finding(kind, message, FAULT, Place(phase=phase, stage=stage), facts=facts)


def is_wrong_result(found: Finding) -> bool:
    return found.kind in FAULT_KINDS


def are_same(first: Finding, second: Finding) -> bool:
    def key(found: Finding) -> object:
        return found.kind, step_of(found), list(found.facts.get("same_if", ()))

    return key(first) == key(second)


def step_of(found: Finding) -> str:
    """Its phase and stage. An engine's name is left out, since it depends on its place."""
    stage = found.place.stage or ""
    return " ".join(
        filter(None, (found.place.phase, "" if is_segment(stage) else stage))
    )


def public_message(found: Finding) -> str:
    return found.facts.get("public") or found.message


def frame_text(file: str, line: object, function: str) -> str:
    """A frame as text, without this machine's folders, since the report is for a public tracker."""
    _, in_package, path = file.replace("\\", "/").rpartition("-packages/")
    return f"{path if in_package else path.rpartition('/')[2]}:{line} in {function}"


def without_names(text: str, layers: Iterable[str], nodes: Iterable[str]) -> str:
    """`text` without the names that depend on a failure's place. Sizes and error codes stay."""
    # Remove values, or a failure with other weights would never match.
    text = without_values(text)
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
