"""All that Verify does during one compile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from torch.fx import GraphModule

from ...format.findings import Facts, Finding
from ...format.lists import at_most
from ...graphs.analysis import maybe_written
from ...graphs.frozen import FrozenGraph, freeze
from ...graphs.hook_api import GraphHookInfo, Phase
from .call_replay import Replay, from_reference
from .calls import CallCheck, CallOptions
from .findings import finding
from .graph_check import GraphCheck
from .submodule_check import SubmoduleCheck
from .wishes import AskedRanges, ignored_options

_LISTED = 6


class CompileCheck:
    """Sends each event to the check that it concerns.

    ::

        before_stage()      before a build: keep the graph, which conversion damages
        after_stage()
        ├── GraphCheck.after_stage()        a stage that may have changed the graph
        ├── SubmoduleCheck.check()          a build, or a dry run's submodule
        └── _conclude()                     `compiled`
        summary()
    """

    def __init__(self, graphs: GraphCheck, submodules: SubmoduleCheck) -> None:
        self._graphs, self._submodules = graphs, submodules
        self._building: FrozenGraph | None = None
        self._asked: AskedRanges | None = None
        self._builds: list[tuple[FrozenGraph, GraphHookInfo]] = []
        self.findings: list[Finding] = []

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        yield from self._kept(self._graphs.before_stage(info))
        if info.is_build:
            self._building = freeze(gm)

    def after_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        return self._kept(self._check(gm, info))

    def after_failure(self) -> Iterator[Finding]:
        """Check the stages that are still waiting, since one may have caused the failure."""
        return self._kept(self._graphs.catch_up())

    def _kept(self, findings: Iterator[Finding]) -> Iterator[Finding]:
        for found in findings:
            if found.is_fault and self._graphs.invented and "option" not in found.facts:
                found = found.with_facts({"invented": self._invented()})
            self.findings.append(found)
            yield found

    def _invented(self) -> str:
        return ", ".join(at_most(self._graphs.invented, _LISTED))

    def _check(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        from ...network.hook import shows_one_engine  # imports Torch-TensorRT

        graphs, submodules = self._graphs, self._submodules
        if info.phase is Phase.INPUT:
            submodules.ranges.note_declared(info.inputs)
            self._asked = AskedRanges(gm, info)
            yield from ignored_options(info)
        if info.phase in (Phase.SUBMODULE, Phase.COMPILED):
            yield from graphs.catch_up()
        if info.is_build and self._building is not None:
            graph, self._building = self._building, None
            graphs.keep_engine_graph(info.graph_path, graph)
            self._builds.append((graph, info))
            yield from self._check_submodule(graph, info)
            if not info.settings.lazy_engine_init:
                yield from submodules.check_engines()
        elif info.settings.dryrun and shows_one_engine(gm, info):
            yield from self._check_submodule(freeze(gm), info)
        elif info.phase not in (Phase.SUBMODULE, Phase.COMPILED):
            yield from graphs.after_stage(gm, info)

        if info.phase is Phase.PARTITION:
            yield from graphs.catch_up()
            yield from graphs.lasting_aliases()
        elif info.phase is Phase.COMPILED:
            yield from self._conclude(gm, info)

    def _check_submodule(
        self, graph: FrozenGraph, info: GraphHookInfo
    ) -> Iterator[Finding]:
        self._graphs.runs.release_outputs()
        if self._asked is not None:
            yield from self._asked.narrowed(graph, info.inputs, info)
        yield from self._submodules.check(
            graph, info, self._graphs.runs.latest, not self._graphs.invented
        )

    def _conclude(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        yield from self._submodules.check_engines(gm)
        yield from self._graphs.lasting_aliases()
        is_right = not any(found.is_fault for found in self.findings)
        yield from self._graphs.check_module(
            gm, info, is_right, self._submodules.writes_a_cache
        )
        yield from self._submodules.engines_not_run(info)
        yield from self._graphs.warnings(info)

    def watch_calls(
        self, gm: GraphModule, info: GraphHookInfo, options: CallOptions
    ) -> None:
        """Check the compiled model's calls, unless it is known to be wrong or has no engine."""
        graphs, last = self._graphs, self._graphs.runs.previous
        if (
            any(found.is_fault for found in self.findings)
            or not self._builds
            or graphs.is_bare_plan(gm)
        ):
            return
        if not graphs.history or last is None:
            return
        stages = from_reference(graphs.history)
        replay = Replay(
            stages, self._builds, graphs.origins(gm), FrozenGraph(gm.graph, {})
        )
        first = stages[0]
        pairs = zip(first.origins, first.inputs, strict=True)
        given = {id(value) for origin, value in pairs if origin in replay.origins}
        may_write = maybe_written(first.graph.graph)
        writers = first.run().execution.writers if may_write else {}
        written = {key: t for key, (_, t) in writers.items() if id(t) not in given}
        CallCheck(
            gm, info, replay, graphs.output_names(), last.execution, written, options
        )

    def summary(self, info: GraphHookInfo) -> Finding:
        """What was and was not checked, and then how many faults were found."""
        graphs, checked, findings = (
            self._graphs.runs.passed,
            self._submodules,
            self.findings,
        )
        kinds = Counter(found.kind for found in findings)
        faults = sum(found.is_fault for found in findings)
        sizes = f" (sizes {'; '.join(checked.sizes)})" if checked.sizes else ""
        networks = f"{checked.networks} network(s) on the CPU{sizes}"
        parts = {
            f"{graphs} changed graph(s)": graphs,
            f"{checked.nodes} node(s) of {networks}": checked.nodes,
            f"{checked.engines} engine(s)": checked.engines,
        }
        done = ", ".join(text for text, count in parts.items() if count)
        message = f"Verify checked {done or 'nothing'}."
        if self._graphs.invented:
            message += f" It invented the values of {self._invented()}."

        not_run = [f.facts["engines"] for f in findings if "engines" in f.facts]
        gaps = [f"{len(paths)} engine(s)" for paths in not_run]
        if others := kinds["not_checked"] - len(not_run):
            gaps.append(f"{others} other part(s), each with a finding that says why")
        if gaps:
            message += f" Not checked: {', and '.join(gaps)}."
        if done or faults:
            message += (
                f" {faults} fault(s) found{' in what was checked' if gaps else ''}."
            )
        counts: Facts = {
            "graphs": graphs,
            "networks": checked.networks,
            "nodes": checked.nodes,
            "sizes": list(checked.sizes),
            "engines": checked.engines,
            "faults": faults,
        }
        return finding("summary", info, message, counts)
