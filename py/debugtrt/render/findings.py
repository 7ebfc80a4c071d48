"""Findings as the page reads them, tied to the nodes that they name."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..format.findings import Finding
from ..query.model import Compile, RecordedStage


class IdsByName:
    """Findings and the partition report give nodes by name; the page goes by id."""

    def __init__(self, compile_: Compile) -> None:
        @cache
        def ids(index: int, path: str) -> dict[str, int]:
            return {n.name: n.id for n in compile_.graph(compile_.stages[index], path)}

        @cache
        def op_ids(index: int) -> dict[str, int]:
            nodes = compile_.nodes(compile_.stages[index])
            real = (n for n in nodes if compile_.across_boundaries(n.id) == n.id)
            return {n.name: n.id for n in real if n.op.startswith("call_")}

        self._ids, self._op_ids = ids, op_ids

    def find_op(self, name: str, stage: RecordedStage) -> int | None:
        """The id of the op called `name` in any graph, ignoring its stand-ins in other graphs."""
        return self._op_ids(stage.index).get(name)

    def find(self, name: str, stage: RecordedStage, *paths: str) -> int | None:
        """The id of node `name`, from the first of `paths` that has it, or else if it is unique."""
        for path in paths:
            if name in self._ids(stage.index, path):
                return self._ids(stage.index, path)[name]
        graphs = (self._ids(stage.index, path) for path in stage.graphs)
        found = [ids[name] for ids in graphs if name in ids]
        return found[0] if len(found) == 1 else None


def finding_row(
    compile_: Compile, finding: Finding, stage: RecordedStage, names: IdsByName
) -> dict[str, Any]:
    at, layers = finding.place, finding.facts.get("layers")
    path = at.graph_path or stage.graph_path
    return {
        "kind": finding.kind or None,
        "message": str(finding),
        **{key: getattr(at, key) for key in ("node", "source", "module")},
        "id": names.find(at.node, stage, path) if at.node else None,
        "level": finding.level,
        "isEnding": compile_.was_stopped_by(finding),
        "layers": list(map(str, layers)) if isinstance(layers, list) else [],
        "facts": [row for row in finding.rows if row[1]],
    }


def range_rows(compile_: Compile, names: IdsByName) -> Iterator[list[Any]]:
    """What CheckPrecision measured. Any hook can write a finding, so each row is checked."""
    for stage in compile_.stages:
        for finding in stage.findings:
            ranges = finding.facts.get("ranges") if finding.kind == "ranges" else None
            for name, row in ranges.items() if isinstance(ranges, dict) else ():
                match row:
                    case [float(least), float(most), str(state), str(dtype)]:
                        number = names.find(name, stage, "")
                        if number is not None and math.isfinite(most - least):
                            yield [number, stage.index, least, most, state, dtype]
