"""Write the records of one compile."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from torch.fx import GraphModule

from .._hook_api import GraphHookInfo, blame, settings_table
from ..format.records import (
    COLUMNS,
    FORMAT,
    CompileHeader,
    LayerRow,
    StageError,
)
from ..format.remedy import Remedy
from .environment import gpu_name, versions
from .graph_writer import GraphWriter
from .journal import Journal
from .plain_data import outside_text, plain_finding


class CompileWriter:
    """Makes a new file in `folder`. Call `begin` and `stage` for each stage, then `close`."""

    def __init__(self, folder: Path, info: GraphHookInfo) -> None:
        self._journal = Journal(folder)
        self.path = self._journal.path
        self._graphs: GraphWriter | None = GraphWriter()
        self._stages_written = self._findings_written = 0
        self._report_written: object = None
        header = CompileHeader(
            started=self._journal.started,
            rank=os.environ.get("RANK"),
            versions=versions(),
            gpu=gpu_name(info.settings.device.gpu_id),
            settings=list(map(list, settings_table(info.settings))),
            run=os.environ.get("DEBUGTRT_RUN"),
        )
        self._journal.write(
            {"type": "compile", "format": FORMAT, **vars(header), "columns": COLUMNS}
        )

    def close(self) -> None:
        """Let go of the graphs. A stage can still follow, if a hook fails on `compiled`."""
        self._graphs = self._report_written = None
        self._journal.close()

    def begin(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._journal.write({"type": "begin", **self._heading(info)})

    def stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        record = {"type": "stage", **self._heading(info), **self._outcome(info)}
        ids: dict[str, int] = {}
        if self._graphs is not None:
            record.update(self._graphs.update(gm, info.graph_path))
            if info.layers or info.error:
                ids = self._graphs.ids_by_name(gm, info.graph_path)
        if info.layers is not None:
            record["layers"] = [
                LayerRow(ids[name], layer.name, layer.type, layer.shapes, layer.dtypes)
                for name, layers in info.layers.items()
                for layer in layers
                if name in ids
            ]
        if info.report is not None and info.report is not self._report_written:
            self._report_written = info.report
            record["report"] = _report(info)
        if info.error is not None:
            record["error"] = _error(gm, info, ids).to_dict()
        self._journal.write(record)
        self._stages_written += 1

    def _heading(self, info: GraphHookInfo) -> dict[str, Any]:
        """The fields of a `StageHeading`."""
        return {
            # Not info.index: a hook that wraps the Recorder may pass on only some stages.
            "index": self._stages_written,
            "phase": info.phase.value,
            "name": info.name,
            "graph_path": info.graph_path,
        }

    def _outcome(self, info: GraphHookInfo) -> dict[str, Any]:
        """The fields of a `StageOutcome`, less those that are at their defaults."""
        findings = info.findings[self._findings_written :]
        self._findings_written = len(info.findings)
        outcome = {
            "changed": info.changed,
            "elapsed": round(info.elapsed, 6),
            "runs_in": info.runs_in,
            "skipped": info.skipped,
            "cached": info.is_build and info.engine is not None and info.layers is None,
            "messages": [[level, outside_text(text)] for level, text in info.messages],
            "findings": list(map(plain_finding, findings)),
        }
        return {key: value for key, value in outcome.items() if value}


def _report(info: GraphHookInfo) -> dict[str, Any]:
    """A fallback's detail and the notes may quote a validator or an exception."""
    assert info.report is not None
    report = info.report.to_dict()
    report["notes"] = list(map(outside_text, report["notes"]))
    for fallback in report["fallbacks"]:
        fallback["detail"] = fallback["detail"] and outside_text(fallback["detail"])
    return report


def _error(gm: GraphModule, info: GraphHookInfo, ids: dict[str, int]) -> StageError:
    found = blame(gm, info)
    return StageError(
        type=type(info.error).__name__,
        message=outside_text(info.error),
        reason=outside_text(found.reason),
        node=ids.get(found.node or ""),
        tripped=ids.get(found.tripped or ""),
        layer=found.layer,
        tensorrt=list(map(outside_text, found.tensorrt)),
        remedy=Remedy.excluding(found.exclude) if found.exclude else None,
    )
