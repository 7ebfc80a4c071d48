"""Compare the run of a stage's graph with the runs before it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..._hook_api import GraphHookInfo, Phase, passes
from .comparison import Difference, Tolerance, difference
from .divergence import Divergence, first_divergence
from .execution import Trace
from .findings import (
    Finding,
    about_error,
    about_node,
    finding,
    not_checked,
    place,
    title,
)
from .signature import Layout
from .steps import Step


@dataclass(frozen=True)
class Result:
    """A run, with the model's own outputs told from the rest."""

    trace: Trace
    layout: Layout

    @property
    def outputs(self) -> list[Any]:
        return [self.trace.outputs[i] for i in self.layout.own]

    @property
    def nodes(self) -> list[str]:
        return [self.trace.returned[i] or "" for i in self.layout.own]

    @property
    def aliases(self) -> list[str | None]:
        return [self.trace.aliases.get(i) for i in self.layout.own]

    @property
    def updates(self) -> dict[str, Any]:
        """What the graph writes to its inputs and buffers, in place or by returning it."""
        outputs = enumerate(self.trace.outputs)
        returned = {f"output {i}": v for i, v in outputs if i not in self.layout.own}
        return {**self.trace.writes, **returned}

    def without_steps(self) -> Result:
        """All but those of the outputs."""
        steps = {k: v for k, v in self.trace.steps.items() if k in self.trace.returned}
        return replace(self, trace=replace(self.trace, steps=steps, calls={}))

    def step_for(self, output: int) -> Step | None:
        nodes = self.nodes
        return self.trace.steps.get(nodes[output]) if output < len(nodes) else None


@dataclass(frozen=True)
class Case:
    info: GraphHookInfo
    reference: Result  # the input graph's, until a stage is known to depart from it
    previous: Result  # of the last graph that ran
    current: Result
    tolerance: Tolerance
    unchecked: tuple[str, ...]  # the stages between `previous` and this one
    altered: tuple[str, ...]  # the constants whose values this stage changed


def judge(case: Case) -> Iterator[Finding]:
    """Nothing, if the stage kept what the graph computes."""
    reference, current = case.reference, case.current
    if current.trace.error is not None:
        yield _unfinished(case, current.trace.error)
        return
    if len(reference.outputs) != len(current.outputs):
        counts = f"{len(current.outputs)} outputs in place of {len(reference.outputs)}"
        yield _mismatch(case, "the graph", Difference(counts), None)
        return

    redrawn = reference.trace.draws != current.trace.draws
    random = []
    for index, pair in enumerate(zip(reference.outputs, current.outputs, strict=True)):
        found = difference(*pair, case.tolerance)
        if found is None:
            continue
        drawn = any(r.nodes[index] in r.trace.random for r in (reference, current))
        if redrawn and drawn and found.absolute is not None:
            random.append(str(index))
            continue
        yield _differing(case, f"output {index}", found)
        return
    if random:
        reason = (
            f"it changed how random numbers are drawn for output {', '.join(random)}."
        )
        yield not_checked(case.info, reason)
    elif not (redrawn and current.trace.draws):
        yield from _judge_updates(case)


def _judge_updates(case: Case) -> Iterator[Finding]:
    """Stages rename buffers and inputs, so the updates are matched by value."""
    before, now = case.previous.updates, case.current.updates
    unmatched = dict(now)
    missing = {}
    for name, value in before.items():
        same = [k for k, v in now.items() if not difference(value, v, case.tolerance)]
        if not same:
            missing[name] = value
        for key in same:
            unmatched.pop(key, None)
    if not missing or case.info.name == "aot_autograd":
        return
    if len(unmatched) == len(missing) and len(before) == len(now):
        name, key = next(iter(missing)), next(iter(unmatched))
        found = difference(missing[name], unmatched[key], case.tolerance)
        assert found is not None
        yield _differing(case, f"the update of {name}", found)
    elif case.info.name == "lift_mutated_buffers":
        yield not_checked(
            case.info, f"it leaves the update of {', '.join(missing)} to an engine."
        )
    else:
        message = (
            f"{title(case.info)} dropped the in-place update of {', '.join(missing)}. "
            "The first call is right; a later one may not be."
        )
        yield finding("warning", case.info, message)


def _first_divergence(case: Case) -> Divergence | None:
    old, new = case.previous, case.current
    outputs = dict(zip(new.nodes, old.nodes, strict=False))
    retraced = case.info.phase is Phase.DECOMPOSITION
    return first_divergence(old.trace, new.trace, case.tolerance, outputs, retraced)


def _differing(case: Case, what: str, found: Difference) -> Finding:
    first = _first_divergence(case)
    if first is not None and first.tie:
        node = place(about_node(first.new, first.old))
        return not_checked(
            case.info, f"rounding tips a near tie at {node}, so {what} differs."
        )
    return _mismatch(case, what, found, first)


def _unfinished(case: Case, error: str) -> Finding:
    """PyTorch can't run every graph that TensorRT can, so a crash alone proves nothing."""
    edited = case.previous.trace.graph() is case.current.trace.graph()
    first = _first_divergence(case) if edited and not case.tolerance.recast else None
    if first is None or first.tie:
        return not_checked(case.info, error)
    return _mismatch(
        case, "the graph", Difference(f"it no longer runs: {error}"), first
    )


def _mismatch(
    case: Case, what: str, found: Difference, first: Divergence | None
) -> Finding:
    info = case.info
    culprit = title(info)
    if case.unchecked:
        culprit += f", or the unchecked {', '.join(case.unchecked)} before it,"
    facts: Finding = {
        "node": None,
        "source": None,
        "module": None,
        **about_error(found),
    }
    detail = found.text
    if first is not None:
        facts.update(about_node(first.new, first.old), output=f"{what}: {found.text}")
        errors = about_error(first.difference)
        facts.update({key: errors[key] for key in ("absolute_error", "relative_error")})
        if str(first.old) != str(first.new):
            facts.update(was=str(first.old), now=str(first.new))
        detail = f"{place(facts)} is the first node to differ: {first.difference.text}"
    facts.update(
        altered=", ".join(case.altered) or None, unchecked=list(case.unchecked)
    )
    message = f"{culprit} changed {what}: {detail}."
    return finding("mismatch", info, message, **facts, way_round=skipping(info))


def skipping(info: GraphHookInfo) -> str | None:
    try:
        passes.check_pass_names([info.name])
    except ValueError:  # a step that the compile can't do without
        return None
    return f"with debugtrt.skip_passes({info.name!r}): ..."


def new_aliases(case: Case) -> Iterator[tuple[int, Finding]]:
    """The outputs that were memory of their own before this stage, and no longer are."""
    old, new = case.previous, case.current
    for index, (before, now) in enumerate(zip(old.aliases, new.aliases, strict=False)):
        if now and not before:
            step, original = old.step_for(index), case.reference.step_for(index)
            facts = (
                about_node(step, original)
                if step
                else {"node": new.nodes[index], "source": None}
            )
            message = (
                f"{title(case.info)} made output {index}, {place(facts)}, share memory "
                f"with {now}: a caller who edits the result in place edits that too."
            )
            way_round = skipping(case.info)
            yield (
                index,
                finding("alias", case.info, message, **facts, way_round=way_round),
            )
