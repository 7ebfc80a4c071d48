"""The structural difference between two stages. A rename, or a move, is no change."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..format.from_core import differences
from ..format.nodes import RecordedNode
from ..format.records import expand
from .model import Compile, RecordedStage


@dataclass(frozen=True)
class NodeEdit:
    before: RecordedNode
    after: RecordedNode
    fields: list[str]  # which of "target", "arguments" and "value" differ


@dataclass(frozen=True)
class Diff:
    compile: Compile
    before: RecordedStage | None  # None before the first stage
    after: RecordedStage
    created: list[RecordedNode]
    erased: list[RecordedNode]
    edited: list[NodeEdit]

    def to_dict(self) -> dict[str, Any]:
        compile_, new = self.compile, self.after.index
        old = self.before.index if self.before else None
        return {
            "compile": compile_.number,
            "before": old,
            "after": new,
            "created": [node_dict(compile_, node, new) for node in self.created],
            "erased": [node_dict(compile_, node, old) for node in self.erased],
            "edited": [
                {
                    "name": edit.after.name,
                    "fields": edit.fields,
                    "before": node_dict(compile_, edit.before, old),
                    "after": node_dict(compile_, edit.after, new),
                }
                for edit in self.edited
            ],
        }


def node_dict(
    compile_: Compile, node: RecordedNode, stage: int | None = None
) -> dict[str, Any]:
    return {
        "id": node.id,
        "name": node.name,
        "op": node.op,
        "target": node.target,
        "call": compile_.call(node, stage),
        "inputs": [compile_.node(number, stage).name for number in node.inputs],
        "value": node.value,
        "module": node.module,
        "source": str(node.source) if node.source else None,
    }


def diff(compile_: Compile, before: RecordedStage | None, after: RecordedStage) -> Diff:
    """Compares all the graphs that exist after each of the two stages."""
    if before is not None and before.graphs is after.graphs:
        return Diff(compile_, before, after, [], [], [])
    adjacent = after.index == (before.index + 1 if before else 0)
    paths = after.graphs.touched if adjacent else None
    old, new = _ids(before, paths), _ids(after, paths)
    edited = []
    for number in new:
        if before is not None and number in old and len(compile_.history[number]) > 1:
            was, now = (compile_.node(number, stage.index) for stage in (before, after))
            if was is not now and (
                fields := differences(was, now, compile_.across_boundaries)
            ):
                edited.append(NodeEdit(was, now, fields))
    return Diff(
        compile_,
        before,
        after,
        [compile_.node(number, after.index) for number in new if number not in old],
        [compile_.node(n, before.index) for n in old if before and n not in new],
        edited,
    )


def diff_from_previous(compile_: Compile, stage: RecordedStage) -> Diff:
    return diff(
        compile_, compile_.stages[stage.index - 1] if stage.index else None, stage
    )


def _ids(stage: RecordedStage | None, paths: list[str] | None) -> dict[int, None]:
    """The ids of the nodes in the graphs at `paths`, or in all graphs if `paths` is None."""
    if stage is None:
        return {}
    graphs = (
        stage.graphs.get(p, []) for p in (stage.graphs if paths is None else paths)
    )
    return dict.fromkeys(chain.from_iterable(map(expand, graphs)))
