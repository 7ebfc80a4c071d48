"""Run each stage's graph in turn, and compare each run with those before it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from ...format.findings import Finding
from ...format.lists import at_most
from ...graphs.execution import execute
from ...graphs.hook_api import GraphHookInfo, Phase, SignatureChange
from ...graphs.node_facts import about_node
from .aliases import AliasWatch
from .comparison import Tolerance, difference, is_unpacked
from .findings import finding, not_checked
from .graph_run import GraphRun, StageEvidence, StageGraph
from .judgement import judge
from .rounding import beyond_rounding, exact_outputs

# Called with the run before, a run that has finished, and that run's stage.
OnRun = Callable[[GraphRun | None, GraphRun, GraphHookInfo], None]


class Succession:
    """::

    check(stage)
    ├── _begin()            the first run becomes the reference
    └── _compare()          each later one goes to judge()
    check_together(stages)  only the last runs, unless it differs
    """

    def __init__(self, tolerance: Tolerance, on_run: OnRun) -> None:
        self._on_run = on_run
        self.passed = 0
        self.previous: GraphRun | None = None  # of the last graph that ran
        self.unchecked: list[str] = []  # the stages since `previous`
        self.unpacked: list[int] = []  # complex outputs that are now pairs of reals
        self._tolerance = tolerance
        self._reference: GraphRun | None = None
        self._aliases: AliasWatch | None = None

    @property
    def latest(self) -> GraphRun | None:
        """The run of the graph as it stands; None if that did not run."""
        return None if self.unchecked else self.previous

    def release_outputs(self) -> None:
        """Free the kept outputs. If a later stage needs them, the last graph is run again."""
        if self.previous is not None:
            self.previous.execution.outputs.clear()
            self._reference = self.previous

    def lasting_aliases(self, is_an_engine: bool) -> list[Finding]:
        last = None if is_an_engine else self.latest
        return self._aliases.lasting(last) if self._aliases else []

    def check(
        self, stage: StageGraph, altered: tuple[str, ...] = ()
    ) -> Iterator[Finding]:
        """`altered` are the constants whose values the stage changed."""
        self._restore_outputs()
        run, info = stage.run(), stage.info
        error, path = run.execution.error, info.graph_path
        if error is None:
            self._on_run(self.previous, run, info)
        if self._reference is None or self.previous is None:
            yield from self._begin(run, info, "no graph before it ran")
        elif stage.added and error is None:
            added = ", ".join(at_most(stage.added, 4))
            yield from self._begin(run, info, f"it adds the input(s) {added}")
        elif error is None and path not in run.execution.entered:
            yield not_checked(info, f"the example inputs do not reach {path}.")
        else:
            yield from self._compare(self._reference, self.previous, run, info, altered)

    def check_together(
        self, stages: Sequence[StageGraph], names: Sequence[str]
    ) -> Iterator[Finding]:
        """Check several waiting stages by running only the last, unless that one differs.

        The run before them must be `is_plain`. `names` lists all the stages since that run,
        including those that kept the graph but may have changed a weight.
        """
        changed, last = [stage for stage in stages if stage.is_changed], stages[-1]
        if self._ends_well(last):
            self.passed += len(changed)
        # The earlier graphs share the changed weights, so running them would show nothing.
        elif self._weights_have_changed():
            self.unchecked += [name for name in names if name != last.info.name]
            yield from self.check(last, ("a weight",))
        else:
            for stage in changed:
                yield from self.check(stage)

    def _ends_well(self, stage: StageGraph) -> bool:
        assert self._reference is not None and self.previous is not None
        reference, previous, run = self._reference, self.previous, stage.run()
        if not run.is_plain or len(run.outputs) != len(reference.outputs):
            return False
        truncate = stage.info.settings.truncate_double
        tolerance = self._tolerance.for_graph(reference.execution.dtypes, truncate)
        if not difference(reference.outputs, run.outputs, tolerance):
            self._advance_to(run)
            return True
        exact = exact_outputs(previous.graph, previous.inputs)
        pairs = enumerate(zip(reference.outputs, run.outputs, strict=True))
        if any(beyond_rounding(*pair, tolerance, exact, at) for at, pair in pairs):
            return False
        # If the weights have changed, the float64 run used the changed ones, so it is no
        # reference.
        if self._weights_have_changed():
            return False
        self._reference = run
        self._advance_to(run)
        return True

    def _weights_have_changed(self) -> bool:
        """Whether the last graph that ran now gives different outputs when it is run again."""
        assert self.previous is not None
        last = self.previous
        again = execute(last.graph, last.inputs)
        tolerance = self._tolerance.for_graph(again.dtypes, False)
        return difference(last.execution.outputs, again.outputs, tolerance) is not None

    def _restore_outputs(self) -> None:
        last = self.previous
        if last is not None and len(last.execution.outputs) < last.roles.total:
            execution = execute(last.graph, last.inputs)
            # The reference has complex numbers, and a later stage may bring those back.
            for index in () if execution.error else self.unpacked:
                at = last.roles.own[index]
                pairs = execution.outputs[at].contiguous()
                execution.outputs[at] = torch.view_as_complex(pairs)
            again = None if execution.error else replace(last, execution=execution)
            self._reference = self.previous = again

    def _begin(
        self, first: GraphRun, info: GraphHookInfo, why: str
    ) -> Iterator[Finding]:
        if first.execution.error is not None:
            yield not_checked(info, first.execution.error)
            return
        self._reference, self._aliases = first, AliasWatch(first)
        self._advance_to(first)
        if info.phase is not Phase.INPUT:
            yield not_checked(info, f"{why}. Later stages are compared with this one.")
            return
        for node in first.execution.noisy:
            at = about_node(node)
            message = (
                f"{at} was not checked: it draws random numbers of its own, so "
                "it gives two results for one input. The rest ran with those numbers fixed."
            )
            yield finding("not_checked", info, message, at=at)

    def _compare(
        self,
        reference: GraphRun,
        previous: GraphRun,
        current: GraphRun,
        info: GraphHookInfo,
        altered: tuple[str, ...],
    ) -> list[Finding]:
        error, recast = current.execution.error, info.changes_precision
        if info.changes_signature is SignatureChange.UNLIFTED and error is None:
            reference, previous = (_unlifted(r, current) for r in (reference, previous))
        dtypes = (current if recast else reference).execution.dtypes
        tolerance = self._tolerance.for_graph(dtypes, info.settings.truncate_double)
        tolerance = replace(tolerance, recast=tolerance.recast or recast)
        unchecked = tuple(self.unchecked)
        # A weight that was altered in place is altered in the earlier graph too.
        exact: Any = (
            functools.cache(list)
            if altered
            else exact_outputs(previous.graph, previous.inputs)
        )
        evidence = StageEvidence(
            info, reference, previous, current, tolerance, unchecked, altered, exact
        )
        if error is not None:
            self.unchecked.append(info.name)
            return [not_checked(info, error)] if unchecked else list(judge(evidence))

        verdicts = list(judge(evidence))
        assert self._aliases is not None
        self._aliases.note(evidence)
        # Make this run the reference after a finding, so that later stages are not blamed for it
        # too. Do the same after accepting a rounding error, which would blunt the later checks.
        has_moved = verdicts or recast or exact.cache_info().currsize
        self._reference = current if has_moved else reference
        pairs = zip(self._reference.outputs, current.outputs, strict=False)
        self.unpacked = [i for i, pair in enumerate(pairs) if is_unpacked(*pair)]
        self._advance_to(current)
        self.passed += all(verdict.kind == "warning" for verdict in verdicts)
        return verdicts

    def _advance_to(self, run: GraphRun) -> None:
        assert self._reference is not None
        # The run's outputs agree with the reference's, so share them to save memory.
        for index, output in zip(run.roles.own, self._reference.outputs, strict=True):
            run.execution.outputs[index] = output
        self.previous, self.unchecked = run, []


def _unlifted(run: GraphRun, unlifted: GraphRun) -> GraphRun:
    """Mark the extra leading outputs as updates, for a program that came in functional form."""
    extra = max(0, len(run.roles.own) - len(unlifted.roles.own))
    return replace(run, roles=replace(run.roles, leading=run.roles.leading + extra))
