"""Explain how a compile ended."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..format.call_stacks import code_rows, users_line
from ..format.findings import facts_of
from ..format.from_core import failure_headline, failure_rows
from ..format.nodes import RecordedNode
from ..format.records import StageError
from .deaths import REDUCE, explain_unfinished
from .model import Compile, RecordedStage
from .trace import Answer, Rows, explain_node, line_rows, origin_rows, short_op

_ERROR_KEYS = ("type", "message", "reason", "layer", "tensorrt", "way_round")
NOT_TRIED = (
    "That is not tried yet. `debugtrt fix` finds options that work, and proves them."
)


def explain_failure(compile_: Compile) -> Answer:
    stage = compile_.failed
    if stage is not None and stage.error is not None:
        return _explain_error(compile_, stage, stage.error)
    if compile_.status != "compiled":
        return explain_unfinished(compile_)
    hint = "Give a node, layer, module or file.py:LINE to ask about."
    return Answer(
        "success", f"Nothing failed. {hint}", [], {"compile": compile_.number}
    )


def explain_finding(compile_: Compile, finding: Mapping[str, Any]) -> Answer:
    data = {"compile": compile_.number, "finding": dict(finding)}
    return Answer("finding", str(finding.get("message")), _finding_rows(finding), data)


def _finding_rows(finding: Mapping[str, Any]) -> Rows:
    rows: Rows = []
    if "index" in finding:
        rows.append(
            (
                "stage",
                f"{finding['index']}, {finding.get('phase')} {finding.get('stage')}",
            )
        )
    code = finding.get("code") or finding.get("source")
    rows += [("your code", code and str(code)), *facts_of(finding)]
    return [*rows, ("workaround", NOT_TRIED if finding.get("way_round") else None)]


def nearest_with_line(
    compile_: Compile, node: RecordedNode, tripped: RecordedNode | None
) -> RecordedNode:
    """An inserted node has no line. The one that tripped over it has, or the one it follows."""
    link = compile_.links.get(node.id)
    is_inserted = link is not None and link.how == "inserted" and len(link.parents) == 1
    before = compile_.node(link.parents[0]) if link and is_inserted else None
    return next((n for n in (node, tripped, before) if n and n.source), node)


def _nearest_line(
    compile_: Compile, node: RecordedNode, tripped: RecordedNode | None
) -> Rows:
    near = nearest_with_line(compile_, node, tripped)
    whose = f"that is the line of {near.name}, whose result {node.name} takes"
    note: Rows = [] if near is node or near is tripped else [("note", whose)]
    return [*line_rows(compile_, near), *note]


def _explain_error(
    compile_: Compile, stage: RecordedStage, error: StageError
) -> Answer:
    guilty = None if error.node is None else compile_.across_boundaries(error.node)
    node = None if guilty is None else compile_.node(guilty)
    tripped = None if error.tripped is None else compile_.node(error.tripped)
    names = node.name if node else None, tripped.name if tripped else None
    own = users_line(error.stack)
    data = {
        "compile": compile_.number,
        "stage": stage.heading(),
        "error": {
            **{key: getattr(error, key) for key in _ERROR_KEYS},
            "node": names[0],
            "tripped": names[1],
            "details": error.details,
            "source": str(own or error.stack[-1]) if error.stack else None,
            "module": error.module,
        },
        "node": explain_node(compile_, node.id).data if node else None,
    }
    details: Rows = [(label, text) for label, text in error.details]
    if error.finding is not None:  # the stage of the error itself never ran
        data["stage"] = {
            **stage.heading(),
            "index": error.finding.get("index", stage.index),
        }
        return Answer("failure", error.reason, _finding_rows(error.finding), data)
    if not compile_.history:
        what = "Export failed" if stage.name == "export" else "The inputs were refused"
        where = (
            code_rows(error.stack, error.module, compile_.caller) if error.stack else []
        )
        rows: Rows = [*where, ("called at", compile_.caller), *details]
        return Answer("failure", f"{what}: {error.reason}", rows, data)

    inside = (
        f", in {stage.graph_path}" if stage.graph_path not in ("", stage.name) else ""
    )
    headline = failure_headline(*names, error.reason)
    op, origin = None, []
    if node is not None:
        op = short_op(node)
        origin = [
            *_nearest_line(compile_, node, tripped),
            *origin_rows(compile_, node.id),
        ]
    logged = [] if "TensorRT says" in error.reason and node else error.tensorrt
    rows = [("stage", f"{stage.index}, {stage.phase} {stage.name}{inside}")]
    rows += failure_rows(
        op, [*origin, *details], error.layer, error.reason, logged, error.way_round
    )
    if error.remedy is not None:
        rows.append(("workaround", NOT_TRIED))
    if node is None and stage.phase == "conversion":
        headline = f"Engine {stage.name} failed, and no node is named. {error.reason}"
        rows.append(("next", REDUCE))
    return Answer("failure", headline, rows, data)
