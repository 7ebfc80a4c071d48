"""Run the graph after each stage that changed it, and judge the run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch.fx import GraphModule

from ...format.findings import FindingDict as Finding
from ...graphs.counterparts import Counterparts
from ...graphs.execution import execute
from ...graphs.frozen import FrozenGraph, constants_of, freeze
from ...graphs.hook_api import GraphHookInfo, Phase, SignatureChange
from .aliases import AliasWatch
from .comparison import Tolerance, is_unpacked
from .findings import finding, not_checked
from .fingerprint import fingerprint
from .graph_run import GraphRun, StageEvidence
from .judgement import judge
from .signature import ExampleInputs, NoInput, OutputRoles


class GraphCheck:
    """Checks the graphs of one compile against its input graph.

    ::

        after_stage()
        ├── _follow()           the graphs, inputs and weights as they are now
        ├── execute()
        ├── _begin()            the first run becomes the reference
        └── _compare()          each later one goes to judge()
        lasting_aliases()       when lowering is over
        warnings()              at the end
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
        try:
            inputs = self._inputs.values(self._top)
        except NoInput as error:
            self._unchecked.append(info.name)
            yield not_checked(info, f"{error}.")
            return
        self._restore_outputs()
        graph = freeze(self._top, self._parts)
        execution = execute(graph, inputs)
        run = GraphRun(graph, inputs, self._counterparts.ids(), execution, self._roles)
        path = info.graph_path
        if self._reference is None or self._previous is None:
            yield from self._begin(run, info)
        elif execution.error is None and path not in execution.entered:
            yield not_checked(info, f"the example inputs do not reach {path}.")
        else:
            yield from self._compare(
                self._reference, self._previous, run, info, altered
            )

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

    def _begin(self, first: GraphRun, info: GraphHookInfo) -> Iterator[Finding]:
        if first.execution.error is not None:
            yield not_checked(info, first.execution.error)
            return
        self._reference, self._aliases = first, AliasWatch(first)
        self._advance_to(first)
        if info.phase is not Phase.INPUT:
            reason = "no graph before it ran. Later stages are compared with this one."
            yield not_checked(info, reason)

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
        evidence = StageEvidence(
            info, reference, previous, current, tolerance, unchecked, altered
        )
        if error is not None:
            self._unchecked.append(info.name)
            return [not_checked(info, error)] if unchecked else list(judge(evidence))

        verdicts = list(judge(evidence))
        assert self._aliases is not None
        self._aliases.note(evidence)
        # What is reported once must not be put down to every later stage too.
        self._reference = current if verdicts or recast else reference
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
