"""Findings as the page reads them, tied to the nodes that they name."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from ..format.findings import ALARM_KINDS, facts_of
from ..query.model import Compile, RecordedStage

_NOTES = ("summary", "not_checked", "ranges")


class IdsByName:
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


def level_of(finding: Mapping[str, Any]) -> str:
    """A kind that a user's hook made up counts as a warning."""
    kind = finding.get("kind")
    return "alarm" if kind in ALARM_KINDS else "note" if kind in _NOTES else "warning"


def is_ending(compile_: Compile, finding: Mapping[str, Any]) -> bool:
    """Whether it stopped the compile, and so is told as the failure."""
    error = compile_.failed.error if compile_.failed else None
    told = error.finding if error else None
    return told is not None and told.get("message") == finding.get("message")


def finding_row(
    compile_: Compile,
    finding: Mapping[str, Any],
    stage: RecordedStage,
    names: IdsByName,
) -> dict[str, Any]:
    keys = ("kind", "message", "node", "source", "module", "graph_path", "code")
    said = {k: str(finding[k]) if finding.get(k) is not None else None for k in keys}
    name, path = said["node"], said.pop("graph_path") or stage.graph_path
    code, layers = said.pop("code"), finding.get("layers")
    return {
        **said,
        "id": names.find(name, stage, path) if name else None,
        "level": level_of(finding),
        "isEnding": is_ending(compile_, finding),
        "layers": list(map(str, layers)) if isinstance(layers, list) else [],
        "facts": [*([("your code", code)] if code else []), *facts_of(finding)],
    }


def range_rows(compile_: Compile, names: IdsByName) -> Iterator[list[Any]]:
    """What CheckPrecision measured. Any hook can write a finding, so each row is checked."""
    for stage in compile_.stages:
        for finding in stage.findings:
            ranges = finding.get("ranges") if finding.get("kind") == "ranges" else None
            for name, row in ranges.items() if isinstance(ranges, dict) else ():
                match row:
                    case [float(least), float(most), str(state), str(dtype)]:
                        number = names.find(name, stage, "")
                        if number is not None and math.isfinite(most - least):
                            yield [number, stage.index, least, most, state, dtype]
