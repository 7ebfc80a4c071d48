"""Check what each engine's graph is turned into: first the network, then the engine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch.fx import GraphModule

from ...format.findings import Facts, Finding
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import Engine, GraphHookInfo, first_line
from ...graphs.stored import CannotRun
from ...network.definition import Network
from .comparison import Tolerance
from .engine_inputs import EngineInputs, refusals
from .engines import EngineCheck
from .findings import finding, not_checked
from .graph_run import GraphRun
from .network_check import NetworkCheck
from .runner import EngineRunner, is_loaded
from .sizes import Probe, SizeRanges


class SubmoduleCheck:
    """::

    check(graph)            at each build, or at each submodule of a dry run
    ├── _network()
    └── _at_size()          NetworkCheck.run(), for each of SizeRanges.probes()
    check_engines()         EngineCheck.run(), once the engines are loaded
    engines_not_run()       at the end
    """

    def __init__(self, tolerance: Tolerance, runner: EngineRunner, budget: int) -> None:
        self.networks = self.nodes = self.engines = 0  # how many were checked
        self.sizes: dict[str, None] = {}  # in words, in order
        self._tolerance, self._runner = tolerance, runner
        self.ranges = SizeRanges(budget)
        self._inputs = EngineInputs()
        self._waiting: list[tuple[Engine | None, EngineCheck]] = []
        self._not_run: set[str] = set()
        self.writes_a_cache = False  # whether any engine writes into an input

    def check(
        self,
        graph: FrozenGraph,
        info: GraphHookInfo,
        model: GraphRun | None,
        is_users_example: bool,
        again: bool = False,
    ) -> Iterator[Finding]:
        """`model` is the run of the graph that calls `graph`; None if that did not run.

        With `again`, the compile is over, and only the sizes of that run are of interest.
        """
        path = info.graph_path
        self._not_run.add(path)
        if model is None:
            yield not_checked(
                info, "the model did not run, so its inputs are not known."
            )
            return
        self.ranges.note(graph, info.inputs)
        probes = self.ranges.probes(graph, model.graph, model.inputs)
        example, *others = [Probe("example")] if again else probes
        try:
            inputs = self._inputs.take(model, example, path)
        except CannotRun as error:
            yield not_checked(info, f"its inputs are not known: {error}.")
            return

        if is_users_example:
            yield from refusals(graph, inputs, model.graph, info)
        network = is_right = None
        try:
            network = self._network(graph, info, again)
        except Exception as error:
            yield not_checked(info, f"its graph does not convert: {first_line(error)}")
        if network is not None:
            self.writes_a_cache |= any(
                e.type == "KV_CACHE_UPDATE" for e in network.layers
            )
            check = NetworkCheck(info, graph, network, self._tolerance)
            yield from self._at_size(check, model, example, inputs)
            is_right = check.is_right
            for probe in others:
                yield from self._at_size(check, model, probe)
            for probe in (
                self.ranges.narrowed(model.graph, model.inputs) if others else ()
            ):
                yield from self._below_range(check, model, probe)
            yield from check.gaps()
            self.networks += bool(check.right or check.wrong)
            self.nodes += len((check.right | check.wrong) - {""})
        has_engine = info.is_refit or info.engine is not None
        if has_engine and not self._runner.why_not(info.settings):
            later = EngineCheck(
                info, graph, inputs, self._runner, self._tolerance, network, is_right
            )
            self._waiting.append((None if info.is_refit else info.engine, later))

    def check_engines(self, compiled: GraphModule | None = None) -> Iterator[Finding]:
        """Check the waiting engines. A refitted engine must wait until `compiled` is given."""
        waiting, self._waiting = self._waiting, []
        for engine, check in waiting:
            path = check.info.graph_path
            if engine is None and compiled is None:
                self._waiting.append((engine, check))
                continue
            found: Any = getattr(compiled, path, None) if engine is None else engine
            if is_loaded(found):
                self._not_run.discard(path)
                verdict = check.run(found)
                self.engines += verdict is None or verdict.kind != "not_checked"
                yield from filter(None, [verdict])

    def engines_not_run(self, info: GraphHookInfo) -> Iterator[Finding]:
        if self._not_run:
            why = self._runner.why_not(info.settings) or "none was loaded"
            message = f"{len(self._not_run)} engine(s) were not run: {why}."
            yield finding(
                "not_checked", info, message, {"engines": sorted(self._not_run)}
            )

    def _network(self, graph: FrozenGraph, info: GraphHookInfo, again: bool) -> Network:
        """The build's network.

        A dry run, a cache hit or a refit has none, so it is converted here.
        """
        from ...network.hook import convert  # imports Torch-TensorRT

        built: Network | None = info.network if info.is_build and not again else None
        return built or convert(graph.module(), info.settings)

    def _below_range(
        self, check: NetworkCheck, model: GraphRun, probe: Probe
    ) -> Iterator[Finding]:
        shapes = probe.shapes(model.graph, model.inputs)
        try:
            inputs = self._inputs.take(model, probe, check.info.graph_path)
        except CannotRun:  # the model itself needs the larger size
            return
        yield from check.run_narrowed(
            inputs, f" for {_listed(shapes)}", {"shapes": shapes}
        )

    def _at_size(
        self, check: NetworkCheck, model: GraphRun, probe: Probe, inputs: Any = None
    ) -> Iterator[Finding]:
        shapes = probe.shapes(model.graph, model.inputs)
        listed = _listed(shapes)
        at = f" at the {probe.label} size, {listed}" if shapes and probe.sizes else ""
        if inputs is None:
            try:
                inputs = self._inputs.take(model, probe, check.info.graph_path)
            except CannotRun as error:
                yield check.gap(f"{at}: in PyTorch, {error}")
                return
        facts: Facts = {"shapes": shapes} if probe.sizes else {}
        yield from check.run(inputs, at, facts, cpu=probe.sizes is not None)
        if shapes and check.finished:
            self.sizes[f"{probe.label}: {listed}"] = None
        if probe.is_capped:
            yield check.gap(
                f" above {listed}: a tensor would be larger than Verify's memory_budget"
            )


def _listed(shapes: dict[str, list[int]]) -> str:
    return ", ".join(f"{name} {tuple(shape)}" for name, shape in shapes.items())
