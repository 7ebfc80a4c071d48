"""What one compile came to: its ops, its engines, and what was left to PyTorch."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...format.call_stacks import users_line
from ...format.from_core import percent
from ...format.nodes import RecordedNode
from ...format.runs import EAGER, LIMIT, TRACED, Trace
from ..model import Compile, RecordedStage
from ..runs import RecordedRun
from ..trace import short_op

Item = dict[str, Any]
# The kinds of event in a run. A trace that Dynamo gave up uses its outcome as its kind.
GRAPH, BREAK, RECOMPILE = "graph", "break", "recompile"

_BEFORE_PARTITION = ("input", "pre_lowering", "decomposition", "post_lowering")


def is_op(node: RecordedNode) -> bool:
    return node.op in ("call_function", "call_method")


def place_of(node: RecordedNode | None) -> Item:
    """Where a node is in the model. None is unknown."""
    source = node and node.source
    own = node and users_line(node.stack)
    return {
        "module": node and node.module,
        "source": source and str(source),
        "code": source and source.text,
        "user_source": own and str(own),
    }


@dataclass(frozen=True)
class CompiledGraph:
    compile: Compile
    trace: Trace | None  # Dynamo's trace, if it was recorded

    @property
    def rank(self) -> str:
        """A program that runs alone counts as the first rank."""
        return self.compile.rank or "0"

    @property
    def is_from_dynamo(self) -> bool:
        return self.compile.from_dynamo or self.trace is not None

    @property
    def recompiled_for(self) -> str | None:
        """The guard that failed, if the function had been compiled before."""
        return (
            self.trace.recompile.text if self.trace and self.trace.recompile else None
        )

    @property
    def is_dry_run(self) -> bool:
        settings = {name: value for name, value, _ in self.compile.settings}
        return bool(settings.get("dryrun", "False") != "False")

    @cached_property
    def lowering(self) -> list[RecordedStage]:
        """The stages that ended well, up to the partitioner."""
        stages = []
        for stage in self.compile.stages:
            if stage.phase not in _BEFORE_PARTITION or not stage.is_complete:
                break
            stages.append(stage)
        return stages

    @property
    def ends_in_lowering(self) -> bool:
        compile_ = self.compile
        later = [*compile_.stages[len(self.lowering) :], compile_.running]
        return later[0] is None or later[0].phase in _BEFORE_PARTITION

    @cached_property
    def ops(self) -> list[RecordedNode]:
        """The ops that the partitioner is given or, if lowering failed, the last ops recorded."""
        nodes = self.compile.nodes(self.lowering[-1]) if self.lowering else ()
        return list(filter(is_op, nodes))

    @property
    def nested_ops(self) -> int:
        stage = self.lowering[-1] if self.lowering and self.compile.report else None
        if stage is None:
            return 0
        nested = (self.compile.graph(stage, path) for path in stage.graphs if path)
        return sum(is_op(node) for graph in nested for node in graph)

    @cached_property
    def heading(self) -> Item:
        compile_, trace = self.compile, self.trace
        return {
            "compile": compile_.number,
            "function": trace.function if trace else compile_.function,
            "source": str(trace.source) if trace else compile_.source,
            "rank": compile_.rank,
        }

    @cached_property
    def figures(self) -> Item:
        """The graph's counts. A failed compile has no engine, whatever its partitioner planned."""
        report, status = self.compile.report, self.compile.status
        ops = report.total_ops if report else len(self.ops)
        if status != "compiled":
            inside = 0
        else:  # with no report, no partitioner ran: the graph is one engine, or none
            inside = report.tensorrt_ops if report else ops * bool(self.engines)
        went_on = self.trace is not None and self.trace.outcome == TRACED
        return {
            "status": status,
            "ran_eagerly": status == "failed" and went_on,
            "dry_run": self.is_dry_run,
            "ops": ops,
            "engines": len(self.engines),
            "tensorrt_ops": inside,
            "tensorrt_share": percent(inside, ops),
            **_about_work(self.work, self.work_in_tensorrt if inside else 0),
        }

    @cached_property
    def _work_by_name(self) -> dict[str, int]:
        work = self.compile.work or {}
        return {node.name: work[node.id] or 0 for node in self.ops if node.id in work}

    def work_of(self, node: str) -> int:
        return self._work_by_name.get(node, 0)

    @property
    def work(self) -> int | None:
        """All its multiply-adds. None if they were not recorded, or if some are not known."""
        work = self.compile.work
        return (
            None
            if work is None or None in work.values()
            else sum(self._work_by_name.values())
        )

    @property
    def work_in_tensorrt(self) -> int:
        """The multiply-adds that the partitioner planned for TensorRT."""
        return (self.work or 0) - sum(
            self.work_of(item["node"]) for item in self.fallbacks
        )

    @cached_property
    def engines(self) -> list[Item]:
        """Each engine's `name`, its counts of `ops` and `layers`, and its `first` and `last` op."""
        compile_, report = self.compile, self.compile.report
        if compile_.status != "compiled":
            return []
        builds = {s.graph_path: s for s in compile_.stages if s.layers or s.cached}
        if report is None:
            return [self._engine(s.name, s, s) for s in builds.values()]
        shown = {s.graph_path: s for s in compile_.stages if s.phase == "submodule"}
        names = [part.name for part in report.segments if part.runs_in == "tensorrt"]
        # With no partitioner, the engine is the whole graph.
        return [
            self._engine(
                name,
                shown.get(name, self.lowering[-1]),
                builds.get(name, builds.get("")),
            )
            for name in names
        ]

    def _engine(
        self, name: str, stage: RecordedStage, build: RecordedStage | None
    ) -> Item:
        ops = list(filter(is_op, self.compile.graph(stage)))
        placed = [node for node in ops if node.source or node.module] or ops
        first, last = (
            (
                {"op": short_op(node), **place_of(node)}
                for node in (placed[0], placed[-1])
            )
            if placed
            else (None, None)
        )
        return {
            "compile": self.compile.number,
            "name": name,
            "ops": len(ops),
            "layers": len(build.layers) if build and build.layers else None,
            "digest": _digest(ops),
            "first": first,
            "last": last,
        }

    @cached_property
    def converted(self) -> list[Item]:
        """Each op that has layers, with their types and the dtypes that they give."""
        compile_, found = self.compile, []
        for number, rows in compile_.layers.items():
            node = compile_.node(number)
            if is_op(node):
                given = (compile_.node(used).value or "" for used in node.inputs)
                layers = (" ".join([row.type, *row.dtypes]) for row in rows)
                found.append(
                    {
                        "compile": compile_.number,
                        "node": node.name,
                        "op": short_op(node),
                        **place_of(node),
                        "inputs": ", ".join(given),
                        "layers": tuple(layers),
                    }
                )
        return found

    @cached_property
    def fallbacks(self) -> list[Item]:
        """The ops left to PyTorch.

        A `getitem` counts with the op that it unpacks, and is omitted.
        """
        report = self.compile.report
        found = [f for f in report.fallbacks if not f.unpacks] if report else []
        nodes = {node.name: node for node in self.ops} if found else {}
        return [
            {
                "compile": self.compile.number,
                "node": fallback.node,
                "op": fallback.op.removeprefix("torch.ops."),
                "reason": fallback.reason,
                "detail": fallback.detail,
                **place_of(nodes.get(fallback.node)),
                "module": fallback.module,
                "source": fallback.source,
            }
            for fallback in found
        ]


def _about_work(total: int | None, inside: int) -> Item:
    return {
        "multiply_adds": total,
        "tensorrt_multiply_adds": None if total is None else inside,
        "tensorrt_work_share": percent(inside, total) if total else None,
    }


def _digest(ops: list[RecordedNode]) -> str:
    """A hash that is equal for engines with the same ops in the same modules, in any order."""
    counts = Counter((node.target, node.module or "") for node in ops)
    return hashlib.sha256(ascii(sorted(counts.items())).encode()).hexdigest()[:16]


def uncounted(graphs: list[CompiledGraph], events: list[Item]) -> Iterator[str]:
    """Notes about the ops that the TensorRT share does not count."""
    if graphs and any(event["kind"] in (BREAK, EAGER, LIMIT) for event in events):
        yield (
            "The share counts the ops in graphs. Eager functions, and code that Dynamo skips "
            "around a break (such as the rest of an nn.Sequential), run in PyTorch uncounted."
        )
    if nested := sum(graph.nested_ops for graph in graphs):
        yield (
            f"The share leaves out {nested} op(s) in branches, as of torch.cond. They run "
            "where the op that holds them does."
        )


def graphs_of(run: RecordedRun) -> list[CompiledGraph]:
    traces = {name: trace for trace in run.traces for name in trace.compiles}
    return [CompiledGraph(c, traces.get(c.file.name)) for c in run.compiles]


def totals_of(graphs: list[CompiledGraph]) -> Item:
    keys = ("ops", "tensorrt_ops", "engines")
    sums = {key: sum(graph.figures[key] for graph in graphs) for key in keys}
    share = percent(sums["tensorrt_ops"], sums["ops"])
    work = [graph.work for graph in graphs]
    inside = sum(graph.figures["tensorrt_multiply_adds"] or 0 for graph in graphs)
    total = None if None in work else sum(filter(None, work))
    return {
        "graphs": len(graphs),
        **sums,
        "tensorrt_share": share,
        **_about_work(total, inside),
    }
