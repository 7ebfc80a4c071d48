"""`Recording`: what `debugtrt.load` returns, with one method for each query."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..format.file_names import is_of_earlier_run
from .diff import diff, diff_from_previous, node_dict
from .kernels import kernels
from .model import Compile, RecordingError
from .overview.check import GateResult, Limits, check
from .overview.compare import compare
from .overview.summary import summarise
from .overview.tracing import explain_tracing
from .profiles import Paths
from .runs import RecordedRun, about_older_runs, all_runs, as_one
from .trace import Answer
from .traces import TraceLog
from .why import why

_NO_GRAPH = (
    "No graph reached Torch-TensorRT in the newest run. `debugtrt summary DIR` shows that "
    "run, and `debugtrt stages DIR` any older compiles."
)
_HEADER = ("started", "rank", "run", "title", "graph_break", "versions", "gpu")
_OUTCOME = (
    "changed",
    "elapsed",
    "runs_in",
    "skipped",
    "cached",
    "messages",
    "findings",
)


@dataclass(frozen=True)
class Recording:
    """The compiles in a folder, oldest first.

    The queries give what the commands of the same names print with `--json`. Their
    `compile` is a number from `stages()`; by default the newest that went wrong is
    taken, or else the newest.
    """

    path: Path
    compiles: list[Compile]
    trace_logs: list[TraceLog] = field(default_factory=list, repr=False)
    # The names of the recorder's own files that could not be read.
    lost_files: list[str] = field(default_factory=list, repr=False)

    def compile(self, number: int | None = None) -> Compile:
        if not self.compiles:
            raise RecordingError(_NO_GRAPH)
        if number is None:
            troubled = [c for c in self.compiles if c.status != "compiled"]
            return (troubled or self.compiles)[-1]
        # Not by place: a part of a recording keeps the numbers of the whole.
        found = next((c for c in self.compiles if c.number == number), None)
        if found is None:
            raise RecordingError(
                f"There is no compile {number}: this recording has {len(self.compiles)}, "
                "counted from 0. `debugtrt stages` lists them."
            )
        return found

    def select(self, number: int | None) -> list[Compile]:
        everything = number is None and self.compiles
        return self.compiles if everything else [self.compile(number)]

    def stages(self, compile: int | None = None) -> list[dict[str, Any]]:
        """Each compile, with its stages."""
        return [_overview(found) for found in self.select(compile)]

    def show(self, stage: int | str, compile: int | None = None) -> dict[str, Any]:
        """The graph after a stage, and the graphs inside it."""
        found = self.compile(compile)
        chosen = found.stage(stage)
        root = chosen.graph_path
        graphs = {
            path: [node_dict(found, n, chosen.index) for n in found.graph(chosen, path)]
            for path in chosen.graphs
            if not root or f"{path}.".startswith(f"{root}.")
        }
        return {
            "compile": found.number,
            **chosen.heading(),
            "nodes": graphs.pop(root, []),
            "subgraphs": graphs,
        }

    def diff(
        self,
        stage: int | str,
        other: int | str | None = None,
        compile: int | None = None,
    ) -> dict[str, Any]:
        """What one stage changed or, given two, how the second differs from the first."""
        found = self.compile(compile)
        if other is None:
            return diff_from_previous(found, found.stage(stage)).to_dict()
        return diff(found, found.stage(stage), found.stage(other)).to_dict()

    def why(self, name: str | None = None, compile: int | None = None) -> Answer:
        """Where a node, layer, module, line or error came from; with no name, the failure."""
        if compile is not None or name:
            return why(self.select(compile), name)
        run, _ = self._newest("This recording")
        answer = explain_tracing(run)
        if answer is None and not run.compiles:
            raise RecordingError(_NO_GRAPH)
        answer = answer or why(self.compiles, None)
        if run.lost_files and answer.kind == "success":
            answer = replace(answer, headline="No failure is in what can be read.")
        notes = filter(None, (run.about_losses(), answer.footnote))
        return replace(answer, footnote=" ".join(notes) or None)

    def kernels(
        self, profile: Paths | None = None, compile: int | None = None
    ) -> dict[str, Any]:
        """Each engine's kernels and, given a profile, the time of each module and line.

        By default, of all the compiles of the newest run.
        """
        newest = all_runs(self.compiles, self.trace_logs)[-1].compiles
        return kernels(newest if compile is None else self.select(compile), profile)

    def partitions(self, compile: int | None = None) -> list[dict[str, Any]]:
        """The partition report of each compile that got as far as having one."""
        chosen = self.select(compile)
        reports = [
            {"compile": c.number, **c.report.to_dict()} for c in chosen if c.report
        ]
        if not reports:
            raise RecordingError(
                "No recorded compile was partitioned. `debugtrt why DIR` says how it ended."
            )
        return reports

    def summary(self) -> dict[str, Any]:
        """The newest run: its graphs, what lies between them, and what to change first."""
        return summarise(*self._newest("This recording"))

    def compare(self, other: Recording | str | os.PathLike[str]) -> dict[str, Any]:
        """What changed from this recording's newest run to that of `other`."""
        before, notes = self._newest("The first recording")
        after, more = _opened(other)._newest("The second recording")
        return compare(before, after, [*notes, *more])

    def check(
        self,
        *,
        baseline: Recording | str | os.PathLike[str] | None = None,
        min_tensorrt: float | None = None,
        max_engines: int | None = None,
        all_runs: bool = False,
    ) -> GateResult:
        """The gate for CI, on the newest run. The result is true if it passes."""
        limits = Limits(min_tensorrt, max_engines)
        run, notes = self._newest("This recording", all_runs)
        old = None
        if baseline is not None:
            old, more = _opened(baseline)._newest("The baseline", all_runs)
            notes += more
        return check(run, limits, old, notes)

    def _newest(
        self, called: str, or_all: bool = False
    ) -> tuple[RecordedRun, list[str]]:
        """The run to answer for, and a note on whatever that leaves out."""
        found = all_runs(self.compiles, self.trace_logs)
        if or_all:
            run = replace(as_one(found), lost_files=self.lost_files)
        else:
            run = replace(found[-1], lost_files=self._lost_since(found[-1]))
        notes = (
            None if or_all else about_older_runs(found, called),
            run.about_losses(called),
        )
        return run, list(filter(None, notes))

    def _lost_since(self, run: RecordedRun) -> list[str]:
        """The lost files, but for those that are surely from a run before this one."""
        files: list[Compile | TraceLog] = [*self.compiles, *self.trace_logs]
        first = min((f for f in files if f.run == run.id), key=lambda f: f.started)
        return [n for n in self.lost_files if not is_of_earlier_run(n, first.file.name)]


def _opened(given: Recording | str | os.PathLike[str]) -> Recording:
    from .reader import load  # which imports this module

    return given if isinstance(given, Recording) else load(given)


def _overview(compile_: Compile) -> dict[str, Any]:
    stages = []
    for stage in compile_.stages:
        delta = diff_from_previous(compile_, stage)
        stages.append(
            {
                **stage.heading(),
                **{key: getattr(stage, key) for key in _OUTCOME},
                "nodes": sum(stage.graphs.get(stage.graph_path, [])[1::2]),
                "added": len(delta.created),
                "removed": len(delta.erased),
                "edited": len(delta.edited),
                "layers": len(stage.layers),
                "error": stage.error.reason if stage.error else None,
            }
        )
    running = compile_.running
    return {
        "compile": compile_.number,
        "status": compile_.status,
        **{key: getattr(compile_, key) for key in _HEADER},
        "settings": {name: value for name, value, _ in compile_.settings},
        "stages": stages,
        "running": running and running.heading(),
    }
