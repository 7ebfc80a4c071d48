"""Run the graph after each stage that changed it, and judge the run."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from ...format.findings import FindingDict as Finding
from ...format.lists import at_most
from ...graphs.counterparts import Counterparts
from ...graphs.execution import execute
from ...graphs.frozen import FrozenGraph, constants_of, freeze
from ...graphs.hook_api import GraphHookInfo, Phase, SignatureChange, is_engine
from ...graphs.node_facts import about_node, place
from .aliases import AliasWatch
from .comparison import Tolerance, is_unpacked
from .engines import for_engines
from .findings import finding, not_checked
from .fingerprint import fingerprint
from .graph_run import GraphRun, StageEvidence
from .judgement import judge
from .rounding import exact_outputs
from .runner import is_loaded
from .signature import ExampleInputs, NoInput, OutputRoles
from .state import StateCheck, changed_structure, result_spec


class GraphCheck:
    """Checks the graphs of one compile against its input graph.

    ::

        after_stage()
        ├── _follow()           the graphs, inputs and weights as they are now
        ├── execute()
        ├── _begin()            the first run becomes the reference
        └── _compare()          each later one goes to judge()
        lasting_aliases()       when lowering is over
        check_module()          at the end: the module's writes, and the form of its result
        warnings()
    """

    def __init__(self, gm: GraphModule, tolerance: Tolerance) -> None:
        self.passed = 0
        self._top = gm
        self._tolerance = tolerance
        self._inputs = ExampleInputs()
        self._roles = OutputRoles(0)
        self._counterparts = Counterparts()
        # What runs in place of a submodule: the graph of an engine, or a lowered branch.
        self._parts: dict[str, GraphModule | FrozenGraph] = {}
        self._constants: Mapping[str, torch.Tensor] = {}
        self._fingerprints: dict[str, object] = {}
        self._reference: GraphRun | None = None
        self._previous: GraphRun | None = None
        self._unchecked: list[str] = []  # since `_previous`
        self._aliases: AliasWatch | None = None
        self._unpacked: list[int] = []  # complex outputs that are now pairs of reals
        self._is_decomposed = False
        self._result_spec: Any = None  # how the model nests its results
        self._state: StateCheck | None = None
        self._update_count = 0  # of the last graph that ran
        self._wraps_writes = False  # whether AOTAutograd makes them, outside the module

    @property
    def invented(self) -> list[str]:
        """The inputs whose values are not the user's."""
        return self._inputs.invented

    @property
    def latest(self) -> GraphRun | None:
        """The run of the graph as it stands; None if that did not run."""
        return None if self._unchecked else self._previous

    def keep_engine_graph(self, path: str, graph: FrozenGraph) -> None:
        """From now on, run `graph` wherever the engine at `path` is called."""
        self._parts[path] = graph

    def release_outputs(self) -> None:
        """Make room. Should a later stage need them, the last graph that ran runs again."""
        if self._previous is not None:
            self._previous.execution.outputs.clear()
            self._reference = self._previous

    def after_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        if "" in self._parts:
            if info.changed:
                yield not_checked(info, "the graph is an engine by now.")
            return
        changed, altered = self._follow(gm, info)
        if not (changed or altered or info.phase is Phase.INPUT):
            return
        graph = freeze(self._top, self._parts)
        graph = replace(graph, under_autocast=not self._is_decomposed)
        try:
            inputs = self._inputs.values(self._top, graph)
        except NoInput as error:
            self._unchecked.append(info.name)
            yield not_checked(info, f"{error}.")
            return
        self._restore_outputs()
        execution = execute(graph, inputs)
        run = GraphRun(graph, inputs, self._counterparts.ids(), execution, self._roles)
        path = info.graph_path
        if self._reference is None or self._previous is None:
            yield from self._begin(run, info)
        elif self._inputs.added and execution.error is None:
            self._reference = self._previous = None
            added = ", ".join(at_most(self._inputs.added, 4))
            yield from self._begin(run, info, f"it adds the input(s) {added}")
        elif execution.error is None and path not in execution.entered:
            yield not_checked(info, f"the example inputs do not reach {path}.")
        else:
            yield from self._compare(
                self._reference, self._previous, run, info, altered
            )
        self._follow_writes(run, info)

    def check_module(
        self, gm: GraphModule, info: GraphHookInfo, is_right: bool, writes_a_cache: bool
    ) -> Iterator[Finding]:
        """Check the compiled module, as its user calls it."""
        if "" in self._parts and gm is self._top:  # the compile gives a bare plan
            return
        yield from changed_structure(self._result_spec, gm, info)
        if self._state is None:
            return
        engines = [getattr(gm, path, None) for path in self._parts if is_engine(path)]
        is_runnable = not info.settings.dryrun and all(map(is_loaded, engines))
        if writes_a_cache and not is_runnable:
            yield not_checked(
                info, "an engine is to write its cache, and none runs here."
            )
            return
        try:
            inputs = self._inputs.values(gm)
        except NoInput as error:
            yield not_checked(info, f"{error}.")
            return
        module = gm if is_runnable else freeze(gm, self._parts).module()
        yield from self._state.check(module, inputs, info, is_right)

    def _follow_writes(self, run: GraphRun, info: GraphHookInfo) -> None:
        if info.changes_signature is SignatureChange.AUTOGRAD:
            self._state, self._wraps_writes = None, True
        elif run.execution.error is not None or self._wraps_writes:
            pass
        elif self._state is None and run.execution.writes:
            dtypes = run.execution.dtypes
            self._state = StateCheck(
                run, for_engines(self._tolerance, dtypes, info.settings)
            )
        elif (
            self._state is not None
            and info.is_pass
            and run.update_count < self._update_count
        ):
            self._state.dropped_by = self._state.dropped_by or info
        if run.execution.error is None:
            self._update_count = run.update_count

    def lasting_aliases(self) -> list[Finding]:
        last = None if "" in self._parts else self.latest
        return self._aliases.lasting(last) if self._aliases else []

    def warnings(self, info: GraphHookInfo) -> Iterator[Finding]:
        for index in self._unpacked if self.latest else ():
            message = f"Output {index} was complex, and is now pairs of real numbers."
            yield finding("warning", info, message)
        if self._inputs.made_up:
            names = ", ".join(self._inputs.made_up)
            message = f"Verify had no example of {names}, and made one up."
            yield finding("warning", info, message)

    def _follow(
        self, gm: GraphModule, info: GraphHookInfo
    ) -> tuple[bool, tuple[str, ...]]:
        """(Whether a graph changed, the constants whose values did)."""
        # `info.changed` does not look inside the branches of a `torch.cond`.
        changed = self._counterparts.follow(gm, info.graph_path) or info.changed
        if not info.graph_path:
            self._top = gm
            self._is_decomposed |= info.phase not in (Phase.INPUT, Phase.PRE_LOWERING)
            self._result_spec = self._result_spec or result_spec(gm)
            self._inputs.follow(gm, info, self._constants)
            writes = self._previous.update_count if self._previous else 0
            self._roles = self._roles.after(gm, info, writes)
        elif changed:
            self._parts[info.graph_path] = gm
        if info.phase in (Phase.CONVERSION, Phase.FINALIZE):  # weights are being let go
            self._constants = {}
            return changed, ()

        self._constants = constants_of(self._top)
        before = self._fingerprints
        now = self._fingerprints = {
            name: fingerprint(tensor)
            for name, tensor in {**self._constants, **self._inputs.weights}.items()
            if isinstance(tensor, torch.Tensor)
        }
        return changed, tuple(k for k in now if before.get(k, now[k]) != now[k])

    def _restore_outputs(self) -> None:
        last = self._previous
        if last is not None and len(last.execution.outputs) < last.roles.total:
            execution = execute(last.graph, last.inputs)
            # The reference has complex numbers, and a later stage may bring those back.
            for index in () if execution.error else self._unpacked:
                at = last.roles.own[index]
                pairs = execution.outputs[at].contiguous()
                execution.outputs[at] = torch.view_as_complex(pairs)
            again = None if execution.error else replace(last, execution=execution)
            self._reference = self._previous = again

    def _begin(
        self, first: GraphRun, info: GraphHookInfo, why: str = "no graph before it ran"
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
            facts = about_node(node)
            message = (
                f"{place(facts)} was not checked: it draws random numbers of its own, so "
                "it gives two results for one input. The rest ran with those numbers fixed."
            )
            yield finding("not_checked", info, message, facts)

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
        unchecked = tuple(self._unchecked)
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
            self._unchecked.append(info.name)
            return [not_checked(info, error)] if unchecked else list(judge(evidence))

        verdicts = list(judge(evidence))
        assert self._aliases is not None
        self._aliases.note(evidence)
        # What is reported once must not be put down to every later stage too. Nor need
        # rounding that was put up with once blunt the check of those stages.
        has_moved = verdicts or recast or exact.cache_info().currsize
        self._reference = current if has_moved else reference
        pairs = zip(self._reference.outputs, current.outputs, strict=False)
        self._unpacked = [i for i, pair in enumerate(pairs) if is_unpacked(*pair)]
        self._advance_to(current)
        self.passed += all(verdict["kind"] == "warning" for verdict in verdicts)
        return verdicts

    def _advance_to(self, run: GraphRun) -> None:
        assert self._reference is not None
        # Its outputs agree with the reference's, so one set of them will do for both.
        for index, output in zip(run.roles.own, self._reference.outputs, strict=True):
            run.execution.outputs[index] = output
        self._previous, self._unchecked = run, []
        self._counterparts.mark()


def _unlifted(run: GraphRun, unlifted: GraphRun) -> GraphRun:
    """A program that came in functional form had its updates among the leading outputs."""
    extra = max(0, len(run.roles.own) - len(unlifted.roles.own))
    return replace(run, roles=replace(run.roles, leading=run.roles.leading + extra))
