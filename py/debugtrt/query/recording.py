"""`Recording`: what `debugtrt.load` returns, with one method for each query."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .diff import diff, diff_from_previous, node_dict
from .kernels import kernels
from .model import Compile, RecordingError
from .profiles import Paths
from .runs import newest_run
from .trace import Answer
from .traces import TraceLog
from .why import why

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
            raise RecordingError(
                "No graph of this recording reached Torch-TensorRT. "
                "`debugtrt summary DIR` says why."
            )
        if number is None:
            troubled = [c for c in self.compiles if c.status != "compiled"]
            return (troubled or self.compiles)[-1]
        if not 0 <= number < len(self.compiles):
            raise RecordingError(
                f"There is no compile {number}: this recording has {len(self.compiles)}, "
                "counted from 0. `debugtrt stages` lists them."
            )
        return self.compiles[number]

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
        return why(self.select(compile), name)

    def kernels(
        self, profile: Paths | None = None, compile: int | None = None
    ) -> dict[str, Any]:
        """Each engine's kernels and, given a profile, the time of each module and line.

        By default, of all the compiles of the newest run.
        """
        chosen = newest_run(self.compiles) if compile is None else self.select(compile)
        return kernels(chosen, profile)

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
