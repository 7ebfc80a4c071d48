"""`summary` and `compare` as the page reads them: their own words, and where each leads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..query.outcome import explanations
from ..query.overview import compare_text
from ..query.overview.graphs import Item
from ..query.overview.ops import pair_ops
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
    """Those of the run's compiles. The verdict and Dynamo's rows tell of the others."""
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


def comparison_sheet(before: Recording, after: Recording) -> dict[str, Any]:
    found = before.compare(after)
    sections = compare_text.comparison_sections(found, list)
    graphs = found["graphs"]
    return {
        **{key: found[key] for key in ("headline", "notes")},
        "sections": [[title, list(lines)] for title, lines in sections.items()],
        "pairs": [_pair(graph, before, after) for graph in graphs],
    }


def _pair(graph: Item, before: Recording, after: Recording) -> Item:
    """Lists of two hold the first recording's side and the second's. None is no such side."""

    def sides(item: Item) -> list[Any]:
        return [item["before"], item["after"]]

    def changes(stage: Item) -> Iterator[Item]:
        ops = [op for op in graph["ops"] if op["stage"].items() <= stage.items()]
        for line, group in compare_text.op_lines(ops):
            yield {"line": line, "nodes": [sides(op["ids"]) for op in group]}

    compiles = [side and side["compile"] for side in sides(graph)]
    lowered = sides(graph["lowered"] or {"before": None, "after": None})
    twins = []
    if None not in lowered:
        old, new = before.compile(compiles[0]), after.compile(compiles[1])
        paired = pair_ops(old, old.stages[lowered[0]], new, new.stages[lowered[1]])
        twins = [[a.id, b.id] for a, b in paired.pairs]
    heading = next(compare_text.graph_lines(graph), None)
    name = compare_text.graph_name(graph["after"] or graph["before"])
    return {
        "compiles": compiles,
        "heading": heading or [f"{name}: the same", "dim"],
        "differs": heading is not None,
        "lowered": lowered,
        "parting": graph["parts_at"] and sides(graph["parts_at"]),
        "twins": twins,
        "stages": [
            {
                "name": compare_text.stage_name(stage),
                "stages": sides(stage),
                "changes": list(changes(stage)),
            }
            for stage in graph["stages"]
        ],
    }
