"""Write the records of one compile."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.fx import GraphModule

from ..format.records import (
    COLUMNS,
    FORMAT,
    CompileHeader,
    LayerRow,
    StageHeading,
    error_record,
)
from ..format.sharing import without_arguments, without_data, without_log
from ..graphs.hook_api import (
    GraphHookError,
    GraphHookInfo,
    Phase,
    Settings,
    running_hooks,
    settings_table,
)
from ..graphs.work import input_ranges, multiply_adds
from .arguments import takes_plain_values
from .attempts import EarlyFailure
from .causes.early import explain_early
from .causes.failure import find_cause
from .causes.sizes import size_makers
from .causes.warnings import broken_engine_findings
from .environment import gpu_name, run_id, versions
from .graph_writer import GraphWriter
from .journal import Journal
from .kernels import kernels_of_build
from .plain_data import outside_text, plain_finding
from .titles import calling_line, graph_break_of, title_of

_LOWERING = (Phase.INPUT, Phase.PRE_LOWERING, Phase.DECOMPOSITION, Phase.POST_LOWERING)


class CompileWriter:
    """Makes a new file in `folder`. Call `begin` and `stage` for each stage, then `close`."""

    def __init__(self, folder: Path, gm: GraphModule, info: GraphHookInfo) -> None:
        self._journal = _start_file(folder, gm, info.settings)
        self.path = self._journal.path
        self._hides_values = takes_plain_values(gm)
        self._graphs: GraphWriter | None = GraphWriter(self._hides_values)
        self._stages_written = self._findings_written = 0
        self._report_written: object = None
        self._has_work = False
        self._size_makers: dict[str, int] = {}
        self._ended: tuple[object, ...] | None = (
            None  # the stage on the file's last line
        )

    def close(self) -> None:
        """Let go of the graphs. An error can still follow, if a hook fails on `compiled`."""
        self._graphs = self._report_written = None
        self._journal.close()

    def begin(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._ended = None
        if not (self._has_work or info.graph_path or info.phase in _LOWERING):
            self._has_work = True
            self._write_work(gm, self._ids(gm, info))
        self._journal.write({"type": "begin", **self._heading(info)})

    def stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        ended, self._ended = self._ended, (info.phase, info.name, info.graph_path)
        if isinstance(info.error, GraphHookError) and ended == self._ended:
            # A hook raised after the stage, so the stage is being reported again, with that error.
            failure = {
                "findings": self._findings(gm, info),
                "error": self._error(gm, info),
            }
            self._journal.write({"type": "error", **failure})
            return
        record = {"type": "stage", **self._heading(info), **self._outcome(gm, info)}
        if self._graphs is not None:
            by_pass = info.name if info.is_pass else None
            record.update(self._graphs.update(gm, info.graph_path, by_pass))
        if info.layers is not None:
            ids = self._ids(gm, info)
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
            record["report"] = _report(info, self._hides_values)
        if info.error is not None:
            record["error"] = self._error(gm, info)
        self._journal.write(record)
        self._stages_written += 1

    def _write_work(self, gm: GraphModule, ids: Mapping[str, int]) -> None:
        """`gm` is the lowered graph, before it is split."""
        counted = multiply_adds(gm.graph)
        rows = [[ids[node.name], count] for node, count in counted if node.name in ids]
        sizes = input_ranges(gm.graph)
        self._journal.write({"type": "work", "multiply_adds": rows, "sizes": sizes})
        makers = size_makers(gm.graph).items()
        self._size_makers = {size: ids[n.name] for size, n in makers if n.name in ids}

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
            "messages": [[kind, outside_text(text)] for kind, text in info.messages],
            "findings": self._findings(gm, info),
        }
        return {key: value for key, value in outcome.items() if value}

    def _findings(self, gm: GraphModule, info: GraphHookInfo) -> list[dict[str, Any]]:
        """The findings that have not been written yet."""
        findings: list[object] = [*info.findings[self._findings_written :]]
        self._findings_written = len(info.findings)
        if info.messages and info.error is None:
            findings += (
                found.for_users() for found in broken_engine_findings(gm, info)
            )
        plain = map(plain_finding, findings)
        return list(map(without_arguments, plain) if self._hides_values else plain)

    def _ids(self, gm: GraphModule, info: GraphHookInfo) -> dict[str, int]:
        return self._graphs.ids_by_name(gm, info.graph_path) if self._graphs else {}

    def _error(self, gm: GraphModule, info: GraphHookInfo) -> dict[str, Any]:
        ids, passes = self._ids(gm, info), self._graphs.pass_of if self._graphs else {}
        record = error_record(find_cause(gm, info, ids, passes, self._size_makers))
        if record["finding"] and self._hides_values:
            finding = record["finding"] = without_arguments(record["finding"])
            # The exception's text lays out the finding's rows.
            record["message"] = record["reason"] = finding.get("message", "")
        return record


def _report(info: GraphHookInfo, hides_values: bool) -> dict[str, Any]:
    """The report as data, with values removed where it may quote a validator or an exception."""
    assert info.report is not None
    report = without_data(info.report).to_dict()
    report["notes"] = list(map(outside_text, report["notes"]))
    for fallback in report["fallbacks"]:
        if detail := fallback["detail"]:
            fallback["detail"] = outside_text(
                without_log(detail) if hides_values else detail
            )
    return report


def write_early_failure(folder: Path, failure: EarlyFailure) -> Path:
    """A file for a compile that has no graph, and whose one stage is the step that failed."""
    error, journal = explain_early(failure), _start_file(folder, None, None)
    heading = StageHeading(0, Phase.INPUT.value, failure.step, "")
    journal.write({"type": "stage", **vars(heading), "error": error_record(error)})
    journal.close()
    return journal.path


def _start_file(
    folder: Path, gm: GraphModule | None, settings: Settings | None
) -> Journal:
    journal, caller = Journal(folder, run_id()), calling_line()
    function, source = title_of(gm, caller)
    break_reason, break_source = graph_break_of(gm)
    header = CompileHeader(
        started=journal.started,
        rank=os.environ.get("RANK"),
        versions=versions(),
        gpu=gpu_name(settings.device.gpu_id if settings else None),
        settings=list(map(list, settings_table(settings))) if settings else [],
        run=run_id(),
        process=os.getpid(),
        function=function,
        source=str(source) if source else None,
        caller=str(caller) if caller else None,
        break_reason=break_reason,
        break_source=break_source,
    )
    classes = {kind.__name__ for hook in running_hooks() for kind in type(hook).__mro__}
    context = {
        "from_dynamo": hasattr(gm, "compile_subgraph_reason"),  # which Dynamo sets
        "checks": sorted(classes & {"Verify", "CheckPrecision"}),
        "columns": COLUMNS,
    }
    journal.write({"type": "compile", "format": FORMAT, **vars(header), **context})
    return journal
