"""The findings of `CheckPrecision`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch.fx import Graph, Node

from ...format.findings import Facts, Finding, Place
from ...format.lists import at_most
from ...graphs.analysis import tensors_in
from ...graphs.hook_api import GraphHookInfo
from ...graphs.node_facts import about_node
from ...graphs.remedies import excluding, setting
from ...network.records import NetworkLayer
from ..verify.findings import finding
from .cures import Cure
from .drift import Drift
from .layers import LayerFault
from .spread import Onset, Spread, is_close

_LISTED = 5
# The most ranges to keep, since a recording cuts off a much larger finding.
_RANGES = 19_000


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def off_by(found: Drift) -> str:
    if math.isinf(found.error):
        return "NaN or infinite"
    return f"off by {found.error:.2g} on values up to {found.peak:.2g}"


def about_onset(
    info: GraphHookInfo,
    spread: Spread,
    dtype: torch.dtype,
    tried: Sequence[Cure],
    preview: bool,
) -> Finding:
    onset = spread.onset
    at = about_node(onset.node if onset else None)
    what = "The model loses its digits" if onset is None else _what(onset, at)
    lead = f"Preview: in {name_of(dtype)}, " if preview else f"In {name_of(dtype)}, "
    message = f"{lead}{what}. An output is then {off_by(spread.worst)}."
    best = min(
        (cure for cure in tried if cure.works and cure.options),
        key=lambda cure: cure.left.share,
        default=None,
    )
    measured: Facts = {
        "dtype": name_of(dtype),
        "preview": preview,
        "cause": onset.cause if onset else None,
        "range": [onset.drift.least, onset.drift.most] if onset else None,
        "absolute_error": _finite(spread.worst.error),
        "tried": [_tried(cure) for cure in tried],
        "remedies": [
            {
                "text": cure.text,
                "works": cure.works,
                "absolute_error": _finite(cure.left.error),
                "options": cure.options,
                "modules": list(cure.modules),
            }
            for cure in tried
        ],
    }
    remedy = setting(**best.options) if best and best.options else None
    return finding("precision", info, message, measured, at=at, remedy=remedy)


def about_layers(info: GraphHookInfo, fault: LayerFault, output: Drift) -> Finding:
    at, layer = replace(about_node(fault.node), graph_path=fault.path), fault.layer
    what = "lose its digits" if layer is None else "overflow"
    if layer is not None and _has_infinite_weights(layer):
        what += " in a constant that the converter worked out"
    unless = "" if fault.is_certain else ", unless TensorRT fuses them in float32"
    message = (
        f"The layers of {_where(at)} {what}{unless}. In PyTorch its values run "
        f"{_span(fault.drift)}. An output is then {off_by(output)}."
    )
    measured: Facts = {
        "dtype": name_of(fault.value.dtype),
        "preview": False,
        "cause": "digits" if layer is None else "overflow",
        "range": [fault.drift.least, fault.drift.most],
        "absolute_error": _finite(output.error),
        "layers": [] if layer is None else [layer.name],
    }
    remedy = excluding([fault.node], info.settings)
    return finding("precision", info, message, measured, at=at, remedy=remedy)


def about_close(
    info: GraphHookInfo, close: Sequence[tuple[Node, float]], what: str
) -> Iterator[Finding]:
    """Warn of values near float16's limit. `what` is a template whose "{}" names the node."""
    limit = torch.finfo(torch.float16).max
    ranked = sorted(close, key=lambda pair: -pair[1])
    for node, peak in ranked[:_LISTED]:
        at = about_node(node)
        message = (
            f"{what.format(_where(at))} reaches {peak:.3g}, {peak / limit:.0%} of "
            "float16's limit. Other inputs may exceed the limit."
        )
        yield finding("warning", info, message, {"cause": "close"}, at=at)
    if more := ranked[_LISTED:]:
        names = ", ".join(node.name for node, _ in more)
        yield finding("warning", info, f"Also close to float16's limit: {names}.")


def about_ranges(info: GraphHookInfo, spread: Spread, graph: Graph) -> Finding:
    """A finding with the value ranges that the HTML report draws on the nodes of `graph`."""

    def row(found: Drift, dtype: torch.dtype) -> list[float | str]:
        if not found.infinite:
            state = "close" if is_close(found.peak, dtype) else "fits"
        else:
            state = "overflow" if found.peak > torch.finfo(dtype).max else "not finite"
        ends = (float(f"{end:.3g}") for end in (found.least, found.most))
        return [*ends, state, name_of(dtype)]

    largest = sorted(spread.ranges.items(), key=lambda pair: -pair[1][0].peak)
    ranges = {
        node.name: row(found, dtype)
        for node, (found, dtype) in largest[:_RANGES]
        if node.graph is graph and not found.is_partial
    }
    message = f"CheckPrecision kept the range of {len(ranges)} node(s) for the report."
    return finding("ranges", info, message, {"ranges": ranges})


def about_gaps(
    info: GraphHookInfo, what: str, gaps: Mapping[str, str]
) -> Iterator[Finding]:
    listed = at_most((f"{name}: {why}" for name, why in gaps.items()), _LISTED)
    if listed:
        message = f"Precision was not checked in {what} {'; '.join(listed)}."
        yield finding("not_checked", info, message)


def _what(onset: Onset, at: Place) -> str:
    found = onset.drift
    if onset.cause == "digits":
        verb = (
            f"loses its digits: its inputs are off by {onset.input_share:.2%}, and its "
            f"result by {min(found.share, 1):.0%}"
        )
    else:
        verb = "overflows" if onset.cause == "overflow" else "underflows to zero"
    return f"{_where(at)} {verb}. In float32 its values run {_span(found)}"


def _has_infinite_weights(layer: NetworkLayer) -> bool:
    weights = tensors_in(list(layer.options.values()))
    return any(not weight.float().isfinite().all() for weight in weights)


def _where(at: Place) -> str:
    return f"{at} in module {at.module}" if at.module else str(at)


def _span(found: Drift) -> str:
    return f"from {found.least:.3g} to {found.most:.3g}"


def _tried(cure: Cure) -> str:
    code = f", by {setting(**cure.options)}" if cure.options else ""
    verdict = "" if cure.works else ", so it does not help"
    return f"{cure.text}{code}: {off_by(cure.left)}{verdict}"


def _finite(error: float) -> float | None:
    return error if math.isfinite(error) else None  # JSON has no infinity
