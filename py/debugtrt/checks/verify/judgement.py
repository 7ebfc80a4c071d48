"""Compare the run of a stage's graph with the runs before it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from ...format.findings import Finding, Place
from ...graphs.execution import execute
from ...graphs.hook_api import SignatureChange
from ...graphs.node_facts import about_node
from .comparison import Difference, Tolerance, difference
from .divergence import Divergence, call_of, first_divergence
from .findings import about_error, finding, not_checked, skipping, title
from .graph_run import StageEvidence
from .rounding import beyond_rounding, exact_outputs


def judge(evidence: StageEvidence) -> Iterator[Finding]:
    """Yield the stage's findings. There are none if it kept what the graph computes."""
    reference, current = evidence.reference, evidence.current
    if current.execution.error is not None:
        yield _unfinished(evidence, current.execution.error)
        return
    if len(reference.outputs) != len(current.outputs):
        counts = f"{len(current.outputs)} outputs in place of {len(reference.outputs)}"
        yield _mismatch(evidence, "the graph", Difference(counts), None)
        return

    redrawn = reference.execution.draws != current.execution.draws
    random = []
    for index, pair in enumerate(zip(reference.outputs, current.outputs, strict=True)):
        at = evidence.previous.roles.own[index]
        found = beyond_rounding(*pair, evidence.tolerance, evidence.exact, at)
        if found is None:
            continue
        drawn = reference.is_random(index) or current.is_random(index)
        if redrawn and drawn and found.absolute is not None:
            random.append(str(index))
            continue
        yield _differing(evidence, f"output {index}", found)
        return
    if random:
        outputs = ", ".join(random)
        reason = f"it changed how random numbers are drawn for output {outputs}."
        yield not_checked(evidence.info, reason)
    elif not (redrawn and current.execution.draws):
        yield from _judge_updates(evidence)
        yield from _judge_beneath_rounding(evidence)


def _judge_beneath_rounding(evidence: StageEvidence) -> Iterator[Finding]:
    """Compare in float64, since half precision's tolerance can hide a wrong pass.

    A pass that rounds a new constant, or that only approximates, also differs in float64. So a
    fault is reported only if some node is also wrong by the graph's own tolerance.
    """
    old, new, tolerance = evidence.previous, evidence.current, evidence.tolerance
    if (
        tolerance.precision.itemsize != 2
        or tolerance.recast
        or tolerance.is_set_by_user
        or evidence.altered
        or not evidence.info.is_pass
        or not {*map(id, new.graph.tensors())} <= {*map(id, old.graph.tensors())}
        or not difference(evidence.reference.outputs, new.outputs, Tolerance(0.0, 0.0))
    ):
        return
    before, now = evidence.exact(), exact_outputs(new.graph, new.inputs)()
    pairs = zip(old.roles.own, new.roles.own, strict=True) if before and now else ()
    for index, (was, at) in enumerate(pairs):
        found = difference(before[was], now[at], Tolerance(precision=torch.float32))
        if found is not None and found.absolute is not None:
            first = first_divergence(evidence)
            if first is not None and first.difference is not None and not first.tie:
                yield _mismatch(evidence, f"output {index}, in float64", found, first)
            return


def _judge_updates(evidence: StageEvidence) -> Iterator[Finding]:
    """Compare the graph's updates. They are matched by value, since stages rename buffers.

    A missing update is not reported here, since a later stage or an engine may still make it.
    `StateCheck` checks that at the end.
    """
    tolerance, previous = evidence.tolerance, evidence.previous
    before, now = previous.updates, evidence.current.updates
    if (
        len(before) != len(now)
        or evidence.info.changes_signature is SignatureChange.AUTOGRAD
    ):
        return

    @functools.cache
    def exact() -> list[Any]:
        run = execute(previous.graph, previous.inputs, cpu=True, wide=True)
        updates = {} if run.error else replace(previous, execution=run).updates
        return [updates.get(name) for name in before]

    def missing(agree: Callable[[int, Any, Any], bool]) -> list[str]:
        return [
            name
            for index, (name, old) in enumerate(before.items())
            if not any(agree(index, old, new) for new in now.values())
        ]

    if not missing(lambda _, old, new: not difference(old, new, tolerance)):
        return
    yardstick = list if evidence.altered else exact
    for name in missing(
        lambda at, old, new: not beyond_rounding(old, new, tolerance, yardstick, at)
    )[:1]:
        new = (
            v
            for v in now.values()
            if all(difference(o, v, tolerance) for o in before.values())
        )
        if found := difference(before[name], next(new, before[name]), tolerance):
            yield _differing(evidence, f"the update of {name}", found)


def _differing(evidence: StageEvidence, what: str, found: Difference) -> Finding:
    first = first_divergence(evidence)
    if first is not None and first.is_unrepeatable:
        node = about_node(first.new, first.old)
        reason = f"{node} gives two results for one input, so {what} differs."
        return not_checked(evidence.info, reason)
    if first is not None and first.tie:
        node = about_node(first.new, first.old)
        reason = f"rounding tips a near tie at {node}, so {what} differs."
        return not_checked(evidence.info, reason).with_facts({"is_tie": True})
    return _mismatch(evidence, what, found, first)


def _unfinished(evidence: StageEvidence, error: str) -> Finding:
    """Judge a graph that crashed. It is a fault only if some node's value also differs.

    A crash alone proves nothing, since PyTorch can't run every graph that TensorRT can.
    """
    comparable = evidence.info.is_pass and not evidence.tolerance.recast
    first = first_divergence(evidence) if comparable else None
    if first is None or first.tie or first.is_unrepeatable or first.difference is None:
        return not_checked(evidence.info, error)
    found = Difference(f"it no longer runs: {error}")
    return _mismatch(evidence, "the graph", found, first)


def _mismatch(
    evidence: StageEvidence, what: str, found: Difference, first: Divergence | None
) -> Finding:
    info = evidence.info
    culprit = title(info)
    if evidence.unchecked:
        culprit += f", or the unchecked {', '.join(evidence.unchecked)} before it,"
    facts, at = about_error(found), Place()
    facts["altered"] = ", ".join(evidence.altered) or None
    facts["unchecked"] = list(evidence.unchecked)
    detail = found.text
    if first is not None:
        at = about_node(first.new, first.old)
        facts["output"] = f"{what}: {found.text}"
        if call_of(first.old) != call_of(first.new):
            facts["was"], facts["now"] = call_of(first.old), call_of(first.new)
        detail = f"{at} is the first node to read a weight that it overwrote"
    if first is not None and first.difference is not None:
        at_node = about_error(first.difference)
        facts["absolute_error"] = at_node["absolute_error"]
        facts["relative_error"] = at_node["relative_error"]
        detail = f"{at} is the first node to differ: {first.difference.text}"
    message = f"{culprit} changed {what}: {detail}."
    return finding("mismatch", info, message, facts, at=at, remedy=skipping(info))
