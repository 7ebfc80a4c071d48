"""One compile as the page reads it. `page/types.d.ts` describes the result."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

from ..format.findings import NOTE
from ..format.from_core import partition_text
from ..query.diff import diff_from_previous
from ..query.failure import explain_failure
from ..query.model import Compile
from ..query.pasted import clues
from ..query.trace import reason_for
from .drawings import Drawings
from .findings import IdsByName, finding_row, range_rows
from .nodes import Numbering, SourceTable, lineage_rows, version_rows

_AS_RECORDED = ("index", "phase", "name", "elapsed", "skipped", "cached", "messages")


def summary(compile_: Compile) -> dict[str, Any]:
    """What the page needs of a compile before it is opened."""
    levels = [f.level for f in compile_.findings if not compile_.was_stopped_by(f)]
    return {
        "number": compile_.number,
        "status": compile_.status,
        "title": compile_.title,
        "rank": compile_.rank,
        "started": compile_.started,
        "findings": len(levels) - levels.count(NOTE),
    }


def pack(compile_: Compile) -> dict[str, Any]:
    text: Numbering[str] = Numbering()
    sources = SourceTable()
    drawings = Drawings(compile_)
    names = IdsByName(compile_)
    stages, erased = [], {}
    for stage in compile_.stages:
        delta = diff_from_previous(compile_, stage)
        erased.update({node.id: stage.index for node in delta.erased})
        stages.append(
            {
                **{key: getattr(stage, key) for key in _AS_RECORDED},
                "path": stage.graph_path,
                "runsIn": stage.runs_in,
                "failed": stage.error is not None,
                "state": drawings.add(stage),
                "counts": [len(delta.created), len(delta.erased), len(delta.edited)],
                "layers": len(stage.layers),
                "findings": [
                    finding_row(compile_, f, stage, names) for f in stage.findings
                ],
            }
        )
    return {
        "stages": stages,
        "running": compile_.running and compile_.running.name,
        "history": version_rows(compile_, text, sources),
        "modules": _modules(compile_, text),
        "lineage": lineage_rows(compile_, erased, text),
        "strings": list(text.numbers),
        "sources": sources.rows,
        "stacks": list(sources.stacks.numbers),
        "ranges": list(range_rows(compile_, names)),
        "clues": [clue._asdict() for clue in clues(compile_)],
        "layers": [
            [
                layer.node,
                stage.index,
                layer.name,
                layer.type,
                _outputs(layer.shapes, layer.dtypes),
            ]
            for stage in compile_.stages
            for layer in stage.layers
        ],
        "states": list(drawings.states),
        "groups": list(drawings.groups),
        "layouts": drawings.layouts,
        "report": _partitions(compile_, names),
        "ending": _ending(compile_),
        "environment": [*compile_.versions.items(), ("GPU", compile_.gpu or "none")],
        "settings": [[str(n), str(v), bool(d)] for n, v, d in compile_.settings],
    }


def _modules(compile_: Compile, text: Numbering[str]) -> list[int]:
    """Every module, with those such as `layer1` that have no op of their own."""
    paths = dict.fromkeys(n.module for found in compile_.history for n in found)
    nested = (accumulate(path.split("."), "{}.{}".format) for path in paths if path)
    return list(map(text, dict.fromkeys(chain.from_iterable(nested))))


def _outputs(shapes: Sequence[Sequence[int] | None], dtypes: Sequence[str]) -> str:
    return ", ".join(
        f"{'unknown shape' if shape is None else tuple(shape)}@"
        + dtype.removeprefix("torch.")
        for shape, dtype in zip(shapes, dtypes, strict=False)
    )


def _partitions(compile_: Compile, names: IdsByName) -> dict[str, Any] | None:
    if compile_.report is None:
        return None
    report = compile_.report.to_dict()
    del report["settings"]
    last = compile_.stages[-1]
    for segment in report["segments"]:
        segment["id"] = names.find(segment["name"], last, "")
    report["shares"] = list(partition_text.shares(compile_.report))
    if compile_.status != "compiled":
        report["shares"][0] = f"As planned, had it compiled: {report['shares'][0]}"
    report["advice"] = list(partition_text.recommendations(compile_.report))
    for fallback, typed in zip(
        report["fallbacks"], compile_.report.fallbacks, strict=True
    ):
        fallback["why"] = reason_for(typed)
        fallback["id"] = names.find(fallback["node"], last, fallback["segment"], "")
    return report


def _ending(compile_: Compile) -> dict[str, Any] | None:
    if compile_.status == "compiled":
        return None
    answer = explain_failure(compile_)
    error = compile_.raised
    node = (answer.data.get("node") or {}).get("id")
    return {
        "headline": answer.headline,
        "rows": [row for row in answer.rows if row[1]],
        "node": node,
        "message": f"{error.type}: {error.message}" if error else None,
    }
