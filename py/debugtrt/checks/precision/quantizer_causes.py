"""Why a quantizer loses more than its format must, whether that ruins the model, and what helps."""

from __future__ import annotations

import bisect
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...graphs.operations import call_op, reference_mode
from ...graphs.quantizers import range_position
from .drift import RUINED
from .quantizer_costs import QuantizedRun, Quantizer, ranked

NARROW, WIDE, OUTLIERS = "too narrow", "too wide", "outlying channels"
# Errors are shares of an output's spread. Well calibrated models have 0.1 to 0.2 in 8 bits,
# and up to 0.5 in 4. Above this, the noise has half the power of the signal.
_DROWNED = 0.7
# With outlying channels the range does fit the values, so it takes a larger error than usual to
# count as a fault.
_HARM_OF_OUTLIERS = 0.4
# To count as the cause, a fix must cut the error by this factor: 6 dB for a quantizer, and half
# the power for the model.
_OWN_GAIN, _MODEL_GAIN = 2.0, 2.0**0.5
_ALWAYS_LOOKED_AT, _PRUNED = 5, 8
# Channels are outlying if they are at most _FEW_CHANNELS of all channels, and reach more than
# _FAR_OUT times the median.
_FEW_CHANNELS, _FAR_OUT = 0.05, 6


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    words: str
    better_range: Tensor | None = None
    code: str | None = None  # Python code that sets `better_range`


@dataclass(frozen=True)
class Treatment:
    text: str
    code: str | None
    left: float  # the error that remains
    quantizers: Sequence[str]


def diagnose(run: QuantizedRun) -> dict[str, Diagnosis]:
    """Diagnose the quantizers, by name and costliest first.

    A quantizer that adds only the noise of its format gets no diagnosis.
    """
    order = ranked(run.quantizers.values())
    total = sum(q.cost or 0 for q in order)
    doubtful = [
        q
        for place, q in enumerate(order)
        if place < _ALWAYS_LOOKED_AT
        or (
            not q.amax / 3 <= q.peak <= q.amax * 1.5
            and (q.cost is None or q.cost > total / 500)
        )
    ]
    given = run.arguments_of({q.name for q in doubtful})
    with reference_mode():
        found = (
            (q.name, _diagnosis(q, given[q.name])) for q in doubtful if q.name in given
        )
        return {name: diagnosis for name, diagnosis in found if diagnosis}


def _diagnosis(quantizer: Quantizer, args: list[Any]) -> Diagnosis | None:
    node, at = quantizer.node, range_position(quantizer.node)
    x, amax = args[0], args[at]

    def noise(amax: Tensor) -> float:
        rounded = call_op(node, [*args[:at], amax, *args[at + 1 :]], node.kwargs)
        return float((rounded - x).norm().nan_to_num(torch.inf, torch.inf))

    size = x.abs()
    sizes = [1] * (x.dim() - amax.dim()) + list(amax.shape)
    shared = tuple(axis for axis, count in enumerate(sizes) if count == 1)
    seen = (size.amax(shared, keepdim=True) if shared else size).reshape(amax.shape)
    now = noise(amax)
    if now > _OWN_GAIN * noise(seen):
        clipping = float((size - amax).clamp_(min=0).norm())
        cause = NARROW if 2 * clipping > now else WIDE
        # If each channel has its own range, quote the range that is furthest off.
        ratio = (seen / amax).nan_to_num(1).flatten()
        worst = (
            ratio.argmax() if cause == NARROW else ratio.where(ratio > 0, 1).argmin()
        )
        calibrated, reached = (float(t.flatten()[worst]) for t in (amax, seen))
        far = "far " if not 0.01 < float(ratio[worst]) < 100 else ""
        words = (
            f"its range is {far}{cause}: {'a channel' if amax.numel() > 1 else 'it'} is "
            f"calibrated to {calibrated:.3g}, and its values reach {reached:.3g}"
        )
        if amax.numel() == 1:  # round as the suggested code does
            seen = torch.full_like(seen, float(f"{reached:.3g}"))
        return Diagnosis(cause, words, seen, _setting(quantizer.name, seen, shared, x))
    if amax.numel() > 1 or x.dim() < 2 or quantizer.format == "NVFP4":
        return None
    axis = _channel_axis(quantizer, x)
    peaks = size.amax(
        [other for other in range(x.dim()) if other != axis], keepdim=True
    )
    usual = float(peaks.median())
    outlying = int((peaks > _FAR_OUT * usual).sum())
    if 0 < outlying <= max(
        1, _FEW_CHANNELS * peaks.numel()
    ) and now > _OWN_GAIN * noise(peaks):
        words = (
            f"its range is set by a few outlying channels: {outlying} of {peaks.numel()} reach "
            f"up to {float(peaks.max()):.3g}, and the median channel reaches {usual:.3g}"
        )
        return Diagnosis(OUTLIERS, words)
    return None


def _channel_axis(quantizer: Quantizer, x: Tensor) -> int:
    if quantizer.name.endswith("weight_quantizer"):
        return 0
    users = " ".join(str(user.target) for user in quantizer.node.users)
    return 1 if "conv" in users or "pool" in users else x.dim() - 1


def _setting(name: str, amax: Tensor, shared: tuple[int, ...], x: Tensor) -> str | None:
    module = f"model.get_submodule({json.dumps(name)})"
    if amax.numel() == 1:
        return f"{module}.amax.fill_({float(amax):.3g})"
    layer, _, role = name.rpartition(".")
    if role != "weight_quantizer" or 0 in shared or amax.dim() != x.dim():
        return None
    weight = f"model.get_submodule({json.dumps(layer)}).weight"
    return f"{module}.amax = {weight}.abs().amax({shared}, keepdim=True).detach()"


def treatments(
    run: QuantizedRun, diagnoses: Mapping[str, Diagnosis]
) -> list[Treatment]:
    """The remedies that were tried, or [] if the outputs are not ruined.

    The first remedy names the quantizers that are at fault.
    """
    error_without = functools.cache(run.error_with)
    suspects = tuple(
        name
        for name, diagnosis in diagnoses.items()
        if run.error > (_HARM_OF_OUTLIERS if diagnosis.cause == OUTLIERS else RUINED)
    )
    floor = error_without(suspects) if suspects else run.error
    has_a_cause = floor <= _DROWNED and run.error > _MODEL_GAIN * floor
    if not has_a_cause and run.error <= _DROWNED:
        return []
    if has_a_cause:
        order, goal = suspects, min(max(1.2 * floor, RUINED / 2), _DROWNED)
    else:
        others = (
            q.name for q in ranked(run.quantizers.values()) if q.name not in suspects
        )
        order, goal = (*suspects, *others), _DROWNED / 2

    def is_enough(count: int) -> bool:
        return error_without(order[:count]) <= goal

    most = 1
    while most < len(order) and not is_enough(most):
        most *= 2
    counts = range(most // 2 + 1, min(most, len(order)))
    off = order[: counts.start + bisect.bisect_left(counts, True, key=is_enough)]
    for name in off[:-1] if len(off) <= _PRUNED else ():
        fewer = tuple(other for other in off if other != name)
        off = fewer if error_without(fewer) <= goal else off

    named = (
        json.dumps(off[0])
        if len(off) == 1
        else f"lambda name: name in {json.dumps(off)}"
    )
    code = f"mtq.disable_quantizer(model, {named})"
    found = [
        Treatment(
            f"switching {len(off)} quantizer(s) off", code, error_without(off), off
        )
    ]
    mendable = {name: diagnoses[name] for name in off if name in diagnoses}
    ranges = {
        n: d.better_range for n, d in mendable.items() if d.better_range is not None
    }
    if ranges:
        lines = [mendable[name].code for name in ranges]
        pasted = "; ".join(filter(None, lines)) if all(lines) else None
        left = run.error_with(ranges=ranges)
        found.append(Treatment("the range that was seen", pasted, left, tuple(ranges)))
    return found
