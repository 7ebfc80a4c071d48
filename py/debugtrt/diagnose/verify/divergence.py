"""The first node whose value is no longer what its counterpart's was."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .comparison import Difference, Tolerance, difference
from .execution import Trace, tensors_in
from .steps import Step

_EXACT = Tolerance(rtol=0.0, atol=0.0)
_STEPWISE = re.compile(r"\b(floor|ceil|round|trunc|sign|remainder|fmod)\b")


@dataclass(frozen=True)
class Divergence:
    old: Step
    new: Step
    difference: Difference
    tie: bool  # an unchanged discrete op, tipped by rounding in its inputs


def first_divergence(
    old: Trace,
    new: Trace,
    tolerance: Tolerance,
    outputs: dict[str, str],
    retraced: bool,
) -> Divergence | None:
    """`outputs` pairs the nodes that the two graphs return, new to old."""
    pairs = _counterparts(old, new, outputs, retraced)
    for name, step in new.steps.items():
        before = old.steps.get(pairs.get(name, ""))
        if before is None or not step.live or _unlike(before, step):
            continue
        if name in new.random and old.draws != new.draws:
            continue
        found = difference(before.value, step.value, tolerance)
        if found is not None:
            return Divergence(
                before, step, found, _is_tie(old, new, before, step, tolerance)
            )
    return None


def _counterparts(
    old: Trace, new: Trace, outputs: dict[str, str], retraced: bool
) -> dict[str, str]:
    """New node to old node, for those that should have the same value."""
    pairs: dict[str, str] = {}
    if old.graph() is not new.graph():
        # Of the nodes that one was decomposed into, the last has its value.
        last = {
            name: key
            for key, step in new.steps.items()
            for graph_id, name in step.ancestry
            if graph_id == old.graph_id
        }
        pairs = {key: name for name, key in last.items()}
    if not pairs and not retraced:
        pairs = {name: name for name in new.steps if name in old.steps}
    pairs = {**outputs, **pairs}
    # A node that a pass made stands for the one whose place it took among the arguments.
    for name, step in reversed(new.steps.items()):
        before = old.steps.get(pairs.get(name, ""))
        if before and before.call == step.call:
            for now, then in zip(step.inputs, before.inputs, strict=True):
                pairs.setdefault(step.key_of(now), before.key_of(then))
    return pairs


def _unlike(old: Step, new: Step) -> bool:
    """An op with several results is compared at the `getitem`s, if it was replaced."""
    several = any(isinstance(s.value, (list, tuple)) for s in (old, new))
    return old.value is None or (several and old.op != new.op)


def _is_tie(
    old: Trace, new: Trace, before: Step, after: Step, tolerance: Tolerance
) -> bool:
    tensors = tensors_in(after.value)
    discrete = any(not (t.is_floating_point() or t.is_complex()) for t in tensors)
    if before.call != after.call or not (discrete or _STEPWISE.search(after.op)):
        return False
    rounded = False
    for names in zip(before.inputs, after.inputs, strict=True):
        then, now = before.key_of(names[0]), after.key_of(names[1])
        if then in old.steps and now in new.steps:
            values = old.steps[then].value, new.steps[now].value
            if difference(*values, tolerance):
                return False
            rounded = rounded or difference(*values, _EXACT) is not None
        elif then != now and old.graph() is new.graph():
            return False
    return rounded
