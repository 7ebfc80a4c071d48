"""What a tool has to say about a compile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from .remedy import Remedy


class Finding(TypedDict, total=False):
    """A plain dict. debugtrt's own always have `kind` and `message`; None means unknown.

    A user's hook may append one with any keys, so readers rely on none of them.
    """

    kind: str
    message: str
    # The stage
    stage: str
    index: int
    phase: str
    graph_path: str
    # The node
    node: str | None
    op: str
    module: str | None
    source: str | None  # file.py:LINE
    user_source: (
        str | None
    )  # the same, for the innermost line outside installed packages
    code: str  # that, with the line's text and the module
    library: str | None  # the package, line and text of `source`, if it is a library's
    # A difference
    absolute_error: float | None
    relative_error: float | None
    rtol: float | None
    atol: float | None
    output: str  # how the graph's or the engine's result differs
    was: str  # the node's call before the stage
    now: str
    altered: str | None  # the constants whose values the stage changed
    unchecked: list[
        str
    ]  # earlier stages that could not be run, and so are suspects too
    right: str | None  # a few of the elements that differ, or the shape and dtype
    wrong: str | None
    # A network or an engine
    fault_of: str | None  # "Torch-TensorRT", "TensorRT" or "your converter"
    converter: str | None  # file.py:LINE
    layers: list[str]
    shapes: dict[str, list[int]]  # of the model's inputs, if not the example's
    not_random: bool  # the op should draw random numbers, and does not
    # Precision
    dtype: str
    preview: bool  # the model is float32, and would go wrong in `dtype`
    cause: str | None  # "overflow", "underflow", "digits" or "close"
    range: list[float] | None  # of the node's values in float32
    ranges: dict[str, list[Any]]  # by node: least, most, how that fits, and the dtype
    remedies: list[dict[str, Any]]  # each with the error that it leaves
    tried: list[str]  # the same, in words
    # What to do
    remedy: dict[str, Any]  # a `Remedy`
    way_round: str | None  # the same, as code to paste
    # A summary: how many were checked, or which were not
    graphs: int
    engines: int | list[str]
    networks: int
    nodes: int
    sizes: list[str]
    faults: int


# The kinds that mean that the compiled model is wrong.
FAULT_KINDS = ("mismatch", "alias", "network_mismatch", "engine_mismatch")

# These too are what a user must hear of first, though the compile may have gone on.
ALARM_KINDS = (*FAULT_KINDS, "converter_failure", "broken_engine", "precision")

_LABELS = {
    "library": "library",
    "was": "was",
    "now": "now",
    "altered": "altered",
    "right": "right",
    "wrong": "wrong",
    "layers": "layer",
    "converter": "converter",
    "fault_of": "fault of",
    "output": "result",
    "tried": "tried",
    "way_round": "workaround",
}
_LISTED = 6


def facts_of(finding: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """(label, text) for what a finding says beyond its message."""
    for key, label in _LABELS.items():
        said = finding.get(key) or []
        texts = said if isinstance(said, list) else [said]
        yield from ((label, str(text)) for text in texts[:_LISTED])
        if len(texts) > _LISTED:
            yield label, f"and {len(texts) - _LISTED} more"


def about_remedy(remedy: Remedy | None) -> Finding:
    if remedy is None:
        return {"way_round": None}
    return {"way_round": str(remedy), "remedy": remedy.to_dict()}
