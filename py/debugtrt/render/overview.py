"""The page's data for `summary`: the command's own lines, and what each line links to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..query.outcome import explanations
from ..query.overview.graphs import Item
from ..query.overview.summary import event_label, event_subject, remark_on
from ..query.overview.wording import line_of
from ..query.recording import Recording
from ..query.runs import RecordedRun
from ..query.verdict import verdict_of
from .findings import IdsByName, finding_row

_BRIEF = ("your code", "workaround")


def run_sheet(recording: Recording) -> dict[str, Any]:
    summary, run = recording.summary(), recording.runs[-1]
    troubles = list(_troubles(run))
    told = {trouble["kind"] for trouble in troubles}
    return {
        **{key: summary[key] for key in ("verdict", "outcome", "headline", "notes")},
        "change_first": [c for c in summary["change_first"] if c["kind"] not in told],
        "graphs": len(summary["graphs"]),
        "rows": list(map(_row, summary["rows"])),
        "troubles": troubles,
    }


def _row(row: Item) -> Item:
    keys: tuple[str, ...]
    if row["kind"] == "graph":
        keys = ("compiles", "function", "resumed", "source", "ops", "engines")
        said = {"remark": remark_on(row), "share": row["tensorrt_share"]}
    else:
        keys = ("reason", "explanation", "hint", "code")
        said = {
            "label": event_label(row),
            "line": line_of(row),
            "subject": event_subject(row),
        }
    return {"kind": row["kind"], **{key: row.get(key) for key in keys}, **said}


def _troubles(run: RecordedRun) -> Iterator[Item]:
    """The troubles in the run's compiles. The verdict and Dynamo's rows cover the rest."""
    compiles = {compile_.number: compile_ for compile_ in run.compiles}
    for finding, answer in explanations(run, verdict_of(run)):
        if finding.compile is None:
            continue
        compile_, stage, node = compiles[finding.compile], None, None
        if answer.kind == "finding":
            recorded = replace(finding, compile=None)
            at = next(s for s in compile_.stages if recorded in s.findings)
            stage = at.index
            node = finding_row(compile_, finding, at, IdsByName(compile_))["id"]
        yield {
            "kind": finding.kind,
            "compile": compile_.number,
            "stage": stage,
            "node": node,
            "headline": answer.headline,
            "rows": [row for row in answer.rows if row[0] in _BRIEF and row[1]],
        }
