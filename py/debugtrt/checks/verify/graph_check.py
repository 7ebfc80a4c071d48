"""Follow a compile's graphs and weights, and decide when each graph is to run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from ...format.findings import Finding
from ...graphs.calls import leaf_names
from ...graphs.counterparts import Counterparts
from ...graphs.frozen import FrozenGraph, constants_of, freeze
from ...graphs.hook_api import (
    GraphHookInfo,
    Phase,
    SignatureChange,
    is_engine,
    lowering_passes,
)
from .comparison import Tolerance
from .engines import for_engines
from .findings import finding, not_checked
from .fingerprint import fingerprint
from .graph_run import GraphRun, StageGraph
from .runner import is_loaded
from .signature import ExampleInputs, NoInput, OutputRoles
from .state import StateCheck, changed_structure, result_spec
from .succession import Succession

_LOWERING = (
    Phase.PRE_LOWERING,
    Phase.DECOMPOSITION,
    Phase.POST_LOWERING,
    Phase.PARTITION,
)


class GraphCheck:
    """Follows the graphs of one compile, and has each checked against the input graph.

    ::

        after_stage()
        ├── _follow()           the graphs, inputs and weights as they are now
        └── Succession.check()  at once, unless the stage can wait
        catch_up()              the stages that have waited
        check_module()          at the end: the module's writes, and the form of its result
        warnings()

    Running the model is Verify's main cost, and Torch-TensorRT's own stages are seldom at fault. So
    their checks are put off, and usually only the last of their graphs has to run.
    """

    def __init__(self, gm: GraphModule, tolerance: Tolerance, keep: bool) -> None:
        # With `keep`, each stage's graph, for checking calls after the compile.
        self.history: list[StageGraph] | None = [] if keep else None
        self.runs = Succession(tolerance, self._follow_writes)
        self._top = gm
        self._tolerance = tolerance
        self._inputs = ExampleInputs()
        self._roles = OutputRoles(0)
        self._counterparts = Counterparts()
        # What runs in place of a submodule: the graph of an engine, or a lowered branch.
        self._parts: dict[str, GraphModule | FrozenGraph] = {}
        self._constants: Mapping[str, torch.Tensor] = {}
        self._fingerprints: dict[str, object] = {}
        self._waiting: list[StageGraph] = []
        # Also names the waiting stages that left the graph unchanged.
        self._waited: list[str] = []
        self._is_decomposed = False
        self._result_spec: Any = None  # how the model nests its results
        self._state: StateCheck | None = None
        # Whether AOTAutograd makes the model's writes, outside the module.
        self._wraps_writes = False

    @property
    def invented(self) -> list[str]:
        """The inputs whose values are not the user's."""
        return self._inputs.invented

    def origins(self, gm: GraphModule) -> list[str | None]:
        return self._inputs.origins(gm)

    def output_names(self) -> list[str]:
        count = len(self._roles.own)
        names = list(leaf_names(self._result_spec)) if self._result_spec else []
        return names if len(names) == count else [f"output[{i}]" for i in range(count)]

    def is_bare_plan(self, compiled: GraphModule) -> bool:
        """Whether the compile gives an engine's bytes, and no module."""
        return "" in self._parts and compiled is self._top

    def keep_engine_graph(self, path: str, graph: FrozenGraph) -> None:
        """From now on, run `graph` wherever the engine at `path` is called."""
        self._parts[path] = graph

    def before_stage(self, info: GraphHookInfo) -> Iterator[Finding]:
        if not self._can_wait(info):
            yield from self.catch_up()
            if info.phase in _LOWERING and not self._fingerprints:
                self._altered_weights()

    def after_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        if "" in self._parts:
            if info.changed:
                yield not_checked(info, "the graph has already become an engine.")
            return
        can_wait = self._can_wait(info)
        if not can_wait:
            yield from self.catch_up()
        changed = self._follow(gm, info)
        altered: tuple[str, ...] = ()
        if can_wait:
            self._fingerprints = {}
            self._waited.append(info.name)
        elif info.phase in _LOWERING:
            altered = self._altered_weights()
        # The first waiting stage is queued even if its graph is unchanged, so that a run follows
        # in case a waiting stage edits a weight.
        is_first = info.phase is Phase.INPUT or (can_wait and not self._waiting)
        if not (changed or altered or is_first):
            return
        graph = freeze(self._top, self._parts)
        graph = replace(graph, under_autocast=not self._is_decomposed)
        try:
            inputs = self._inputs.values(self._top, graph)
        except NoInput as error:
            yield from self.catch_up()
            self.runs.unchecked.append(info.name)
            yield not_checked(info, f"{error}.")
            return
        ids, added = self._counterparts.ids(), self._inputs.added
        origins = self._inputs.origins(self._top)
        stage = StageGraph(
            info, graph, inputs, ids, self._roles, added, changed, origins
        )
        if self.history is not None:
            self.history.append(stage)
        if can_wait:
            self._waiting.append(stage)
            self._counterparts.mark()
            return
        before = self.runs.previous
        findings = list(self.runs.check(stage, altered))
        if self.runs.previous is not before:
            self._counterparts.mark()
        yield from findings

    def catch_up(self) -> Iterator[Finding]:
        waiting, waited, self._waiting, self._waited = (
            self._waiting,
            self._waited,
            [],
            [],
        )
        if waiting:
            yield from self.runs.check_together(waiting, waited)

    def lasting_aliases(self) -> list[Finding]:
        return self.runs.lasting_aliases(is_an_engine="" in self._parts)

    def check_module(
        self, gm: GraphModule, info: GraphHookInfo, is_right: bool, writes_a_cache: bool
    ) -> Iterator[Finding]:
        """Check the compiled module, as its user calls it."""
        if self.is_bare_plan(gm):
            return
        yield from changed_structure(self._result_spec, gm, info)
        if self._state is None:
            return
        engines = [getattr(gm, path, None) for path in self._parts if is_engine(path)]
        is_runnable = not info.settings.dryrun and all(map(is_loaded, engines))
        if writes_a_cache and not is_runnable:
            yield not_checked(
                info, "an engine updates the KV cache, and engines can't run here."
            )
            return
        try:
            inputs = self._inputs.values(gm)
        except NoInput as error:
            yield not_checked(info, f"{error}.")
            return
        module = gm if is_runnable else freeze(gm, self._parts).module()
        yield from self._state.check(module, inputs, info, is_right)

    def warnings(self, info: GraphHookInfo) -> Iterator[Finding]:
        for index in self.runs.unpacked if self.runs.latest else ():
            message = f"Output {index} was complex, and is now pairs of real numbers."
            yield finding("warning", info, message)
        if self._inputs.made_up:
            names = ", ".join(self._inputs.made_up)
            message = f"Verify had no example of {names}, and made one up."
            yield finding("warning", info, message)

    def _can_wait(self, info: GraphHookInfo) -> bool:
        """Whether the check can be put off. A user's own pass, the likeliest suspect, can't."""
        latest = self.runs.latest
        return (
            info.phase in _LOWERING
            and not (info.graph_path or info.changes_precision)
            and latest is not None
            and latest.is_plain
            and not (info.is_pass and _is_foreign(lowering_passes().get(info.name)))
        )

    def _follow(self, gm: GraphModule, info: GraphHookInfo) -> bool:
        """Update the graphs, inputs and weights after a stage. Returns whether a graph changed."""
        # `info.changed` does not look inside the branches of a `torch.cond`.
        changed = self._counterparts.follow(gm, info.graph_path) or info.changed
        if not info.graph_path:
            self._top = gm
            self._is_decomposed |= info.phase not in (Phase.INPUT, Phase.PRE_LOWERING)
            self._result_spec = self._result_spec or result_spec(gm)
            self._inputs.follow(gm, info, self._constants)
            writes = self.runs.previous.update_count if self.runs.previous else 0
            self._roles = self._roles.after(gm, info, writes)
        elif changed:
            self._parts[info.graph_path] = gm
        is_letting_go = info.phase in (Phase.CONVERSION, Phase.FINALIZE)
        self._constants = {} if is_letting_go else constants_of(self._top)
        return changed

    def _altered_weights(self) -> tuple[str, ...]:
        """The constants whose values have changed since this was last called."""
        before = self._fingerprints
        now = self._fingerprints = {
            name: fingerprint(tensor)
            for name, tensor in {**self._constants, **self._inputs.weights}.items()
            if isinstance(tensor, torch.Tensor)
        }
        return tuple(k for k in now if before.get(k, now[k]) != now[k])

    def _follow_writes(
        self, before: GraphRun | None, run: GraphRun, info: GraphHookInfo
    ) -> None:
        if info.changes_signature is SignatureChange.AUTOGRAD or self._wraps_writes:
            self._state, self._wraps_writes = None, True
        elif self._state is None and run.execution.writes:
            tolerance = for_engines(
                self._tolerance, run.execution.dtypes, info.settings
            )
            self._state = StateCheck(run, tolerance, self._inputs.weights)
        elif self._state and before and run.update_count < before.update_count:
            self._state.dropped_by = self._state.dropped_by or (
                info if info.is_pass else None
            )


def _is_foreign(function: Any) -> bool:
    return not getattr(function, "__module__", "").startswith("torch_tensorrt.")
