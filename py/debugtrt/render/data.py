"""One compile as the page reads it. `page/types.d.ts` describes the result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..format.findings import NOTE
from ..query.diff import diff_from_previous
from ..query.failure import explain_failure
from ..query.model import Compile
from ..query.overview.graphs import CompiledGraph
from ..query.pasted import clues
from .drawings import Drawings
from .findings import IdsByName, finding_row, range_rows
from .kernels import kernel_tables
from .nodes import answer_rows, lineage_rows, subjects, version_rows
from .partitions import partition_sheet
from .tables import Tables

_AS_RECORDED = ("index", "phase", "name", "elapsed", "skipped", "cached", "messages")


def summary(graph: CompiledGraph) -> dict[str, Any]:
    """What the page needs of a compile before it is opened."""
    compile_, function, source = (
        graph.compile,
        graph.heading["function"],
        graph.heading["source"],
    )
    return {
        "number": compile_.number,
        "status": compile_.status,
        "title": f"{function} ({source})" if source else function,
        "recompiledFor": graph.recompiled_for,
        "rank": compile_.rank,
        "started": compile_.started,
        "findings": count_findings(compile_),
    }


def count_findings(compile_: Compile) -> int:
    """Count the findings that are not notes, except a finding that is shown as the failure."""
    return sum(
        f.level != NOTE and not compile_.was_stopped_by(f) for f in compile_.findings
    )


def pack(compile_: Compile, kernels: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`kernels` is this compile's part of `kernels_by_compile`."""
    tables = Tables()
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
        "history": version_rows(compile_, tables),
        "subjects": subjects(compile_, tables),
        "lineage": lineage_rows(compile_, erased),
        "answers": answer_rows(compile_, erased, tables),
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
        "report": partition_sheet(compile_, names, tables),
        "ending": _ending(compile_),
        "environment": [*compile_.versions.items(), ("GPU", compile_.gpu or "none")],
        "settings": [[str(n), str(v), bool(d)] for n, v, d in compile_.settings],
        **kernel_tables(compile_, kernels or {"engines": [], "time": None}, tables),
        **tables.to_dict(),
    }


def _outputs(shapes: Sequence[Sequence[int] | None], dtypes: Sequence[str]) -> str:
    return ", ".join(
        f"{'unknown shape' if shape is None else tuple(shape)}@"
        + dtype.removeprefix("torch.")
        for shape, dtype in zip(shapes, dtypes, strict=False)
    )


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
