"""Write the records of one compile."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from torch.fx import GraphModule

from ..format.records import (
    COLUMNS,
    FORMAT,
    CompileHeader,
    LayerRow,
    StageError,
    StageHeading,
)
from ..graphs.hook_api import GraphHookInfo, Phase, Settings, settings_table
from .attempts import EarlyFailure
from .causes.early import find_early_cause
from .causes.failure import FailureCause, find_cause
from .causes.warnings import broken_engine_findings
from .environment import gpu_name, run_id, versions
from .graph_writer import GraphWriter
from .journal import Journal
from .kernels import kernels_of_build
from .plain_data import outside_text, plain_finding
from .titles import calling_line, graph_break_of, title_of


class CompileWriter:
    """Makes a new file in `folder`. Call `begin` and `stage` for each stage, then `close`."""

    def __init__(self, folder: Path, gm: GraphModule, info: GraphHookInfo) -> None:
        self._journal = _start_file(folder, gm, info.settings)
        self.path = self._journal.path
        self._graphs: GraphWriter | None = GraphWriter()
        self._stages_written = self._findings_written = 0
        self._report_written: object = None

    def close(self) -> None:
        """Let go of the graphs. A stage can still follow, if a hook fails on `compiled`."""
        self._graphs = self._report_written = None
        self._journal.close()

    def begin(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._journal.write({"type": "begin", **self._heading(info)})

    def stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        record = {"type": "stage", **self._heading(info), **self._outcome(gm, info)}
        ids: dict[str, int] = {}
        if self._graphs is not None:
            by_pass = info.name if info.is_pass else None
            record.update(self._graphs.update(gm, info.graph_path, by_pass))
            if info.layers or info.error:
                ids = self._graphs.ids_by_name(gm, info.graph_path)
        if info.layers is not None:
            record["layers"] = [
                LayerRow(ids[name], layer.name, layer.type, layer.shapes, layer.dtypes)
                for name, layers in info.layers.items()
                for layer in layers
                if name in ids
            ]
        if info.is_build and info.error is None:
            record["kernels"] = vars(kernels_of_build(info))
        if (report := info.report) is not None and report is not self._report_written:
            self._report_written = report
            record["report"] = _report(info)
        if info.error is not None:
            passes = self._graphs.pass_of if self._graphs else {}
            made_by = {name: passes[n] for name, n in ids.items() if n in passes}
            record["error"] = _error(find_cause(gm, info, made_by), info, ids).to_dict()
        self._journal.write(record)
        self._stages_written += 1

    def _heading(self, info: GraphHookInfo) -> dict[str, Any]:
        """The fields of a `StageHeading`."""
        return {
            # Not info.index: a hook that wraps the Recorder may pass on only some stages.
            "index": self._stages_written,
            "phase": info.phase,  # a str, and written as its value
            "name": info.name,
            "graph_path": info.graph_path,
        }

    def _outcome(self, gm: GraphModule, info: GraphHookInfo) -> dict[str, Any]:
        """The fields of a `StageOutcome`, less those that are at their defaults."""
        outcome: dict[str, Any] = {
            "changed": info.changed,
            "elapsed": round(info.elapsed, 6),
            "runs_in": info.runs_in,
            "skipped": info.skipped,
            "cached": info.is_build and info.engine is not None and info.layers is None,
        }
        findings: list[object] = [*info.findings[self._findings_written :]]
        self._findings_written = len(info.findings)
        if info.messages:
            outcome["messages"] = [[kind, outside_text(m)] for kind, m in info.messages]
            if info.error is None:
                findings += broken_engine_findings(gm, info)
        if findings:
            outcome["findings"] = list(map(plain_finding, findings))
        return {key: value for key, value in outcome.items() if value}


def _report(info: GraphHookInfo) -> dict[str, Any]:
    """A fallback's detail and the notes may quote a validator or an exception."""
    assert info.report is not None
    report = info.report.to_dict()
    report["notes"] = list(map(outside_text, report["notes"]))
    for fallback in report["fallbacks"]:
        fallback["detail"] = fallback["detail"] and outside_text(fallback["detail"])
    return report


def _error(cause: FailureCause, info: GraphHookInfo, ids: dict[str, int]) -> StageError:
    return StageError(
        type=type(info.error).__name__,
        message=outside_text(info.error),
        reason=outside_text(cause.reason),
        node=ids.get(cause.node or ""),
        tripped=ids.get(cause.tripped or ""),
        layer=cause.layer,
        tensorrt=list(map(outside_text, cause.tensorrt)),
        remedy=cause.remedy,
        details=[[label, outside_text(text)] for label, text in cause.details],
        finding=plain_finding(cause.finding) if cause.finding else None,
    )


def write_early_failure(folder: Path, failure: EarlyFailure) -> Path:
    """A file for a compile that has no graph, and whose one stage is the step that failed."""
    cause, journal = find_early_cause(failure), _start_file(folder, None, None)
    error = StageError(
        type(failure.error).__name__,
        outside_text(failure.error),
        outside_text(cause.reason),
        node=None,
        tripped=None,
        layer=None,
        tensorrt=[],
        remedy=None,
        details=[[label, outside_text(text)] for label, text in cause.details],
        stack=list(cause.stack),
        module=cause.module,
    )
    heading = StageHeading(0, Phase.INPUT.value, failure.step, "")
    journal.write({"type": "stage", **vars(heading), "error": error.to_dict()})
    journal.close()
    return journal.path


def _start_file(
    folder: Path, gm: GraphModule | None, settings: Settings | None
) -> Journal:
    journal, caller = Journal(folder, run_id()), calling_line()
    graph_break = None if gm is None else graph_break_of(gm)
    header = CompileHeader(
        started=journal.started,
        rank=os.environ.get("RANK"),
        versions=versions(),
        gpu=gpu_name(settings.device.gpu_id if settings else None),
        settings=list(map(list, settings_table(settings))) if settings else [],
        run=run_id(),
        process=os.getpid(),
        title=title_of(gm, caller),
        caller=str(caller) if caller else None,
        graph_break=graph_break and outside_text(graph_break),
    )
    journal.write(
        {"type": "compile", "format": FORMAT, **vars(header), "columns": COLUMNS}
    )
    return journal
