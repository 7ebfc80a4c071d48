"""One compile as the page reads it. `page/types.d.ts` describes the result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain
from typing import Any

from ..format.findings import facts_of
from ..format.from_core import SourceLine
from ..query.diff import diff_from_previous
from ..query.failure import explain_failure
from ..query.model import Compile, RecordedStage
from .drawings import Drawings
from .nodes import Numbering, lineage_rows, version_rows

_AS_RECORDED = ("index", "phase", "name", "elapsed", "skipped", "cached", "messages")


def summary(compile_: Compile) -> dict[str, Any]:
    """What the page needs of a compile before it is opened."""
    error = compile_.failed.error if compile_.failed else None
    first = error.message.strip().partition("\n")[0] if error else ""
    return {
        "status": compile_.status,
        "title": compile_.title,
        "rank": compile_.rank,
        "started": compile_.started,
        "errors": list(filter(None, [first, *error.tensorrt])) if error else [],
    }


def pack(compile_: Compile) -> dict[str, Any]:
    text: Numbering[str] = Numbering()
    sources: Numbering[SourceLine] = Numbering()
    drawings = Drawings(compile_)
    names = _Names(compile_)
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
                "findings": [_finding(f, stage, names) for f in stage.findings],
            }
        )
    return {
        "stages": stages,
        "running": compile_.running and compile_.running.name,
        "history": version_rows(compile_, text, sources),
        "modules": _modules(compile_, text),
        "lineage": lineage_rows(compile_, erased, text),
        "strings": list(text.numbers),
        "sources": list(sources.numbers),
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


class _Names:
    """Findings and the partition report give nodes by name; the page goes by id."""

    def __init__(self, compile_: Compile) -> None:
        @cache
        def ids(index: int, path: str) -> dict[str, int]:
            return {n.name: n.id for n in compile_.graph(compile_.stages[index], path)}

        self._ids = ids

    def find(self, name: str, stage: RecordedStage, *paths: str) -> int | None:
        """In the first of `paths` that has it; else in the only graph that has."""
        for path in paths:
            if name in self._ids(stage.index, path):
                return self._ids(stage.index, path)[name]
        graphs = (self._ids(stage.index, path) for path in stage.graphs)
        found = [ids[name] for ids in graphs if name in ids]
        return found[0] if len(found) == 1 else None


def _finding(
    finding: dict[str, Any], stage: RecordedStage, names: _Names
) -> dict[str, Any]:
    keys = ("kind", "message", "node", "source", "module", "graph_path")
    said = {k: str(finding[k]) if finding.get(k) is not None else None for k in keys}
    name, path = said["node"], said.pop("graph_path") or stage.graph_path
    number = names.find(name, stage, path) if name else None
    return {**said, "id": number, "facts": list(facts_of(finding))}


def _outputs(shapes: Sequence[Sequence[int] | None], dtypes: Sequence[str]) -> str:
    return ", ".join(
        f"{'unknown shape' if shape is None else tuple(shape)}@"
        + dtype.removeprefix("torch.")
        for shape, dtype in zip(shapes, dtypes, strict=False)
    )


def _partitions(compile_: Compile, names: _Names) -> dict[str, Any] | None:
    if compile_.report is None:
        return None
    report = compile_.report.to_dict()
    del report["settings"]
    last = compile_.stages[-1]
    for segment in report["segments"]:
        segment["id"] = names.find(segment["name"], last, "")
    for fallback in report["fallbacks"]:
        fallback["id"] = names.find(fallback["node"], last, fallback["segment"], "")
    return report


def _ending(compile_: Compile) -> dict[str, Any] | None:
    if compile_.status == "compiled":
        return None
    answer = explain_failure(compile_)
    error = compile_.failed.error if compile_.failed else None
    return {
        "headline": answer.headline,
        "rows": [row for row in answer.rows if row[1]],
        "node": (answer.data.get("node") or {}).get("id"),
        "message": f"{error.type}: {error.message}" if error else None,
    }
