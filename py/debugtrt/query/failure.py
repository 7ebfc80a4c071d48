"""Explain how a compile ended."""

from __future__ import annotations

from typing import Any

from ..format.from_core import failure_headline, failure_rows
from .model import Compile
from .trace import Answer, Rows, explain_node, origin_rows, short_op

_ERROR_KEYS = ("type", "message", "reason", "layer", "tensorrt", "way_round")


def explain_failure(compile_: Compile) -> Answer:
    stage = compile_.failed
    if stage is None or stage.error is None:
        return _explain_other_end(compile_)
    error = stage.error
    guilty = None if error.node is None else compile_.across_boundaries(error.node)
    node = None if guilty is None else compile_.node(guilty)
    tripped = None if error.tripped is None else compile_.node(error.tripped).name

    where = (
        f", in {stage.graph_path}" if stage.graph_path not in ("", stage.name) else ""
    )
    rows: Rows = [("stage", f"{stage.index}, {stage.phase} {stage.name}{where}")]
    headline = failure_headline(node.name if node else None, tripped, error.reason)
    op, origin = (
        (short_op(node), origin_rows(compile_, node.id)) if node else (None, [])
    )
    rows += failure_rows(
        op, origin, error.layer, error.reason, error.tensorrt, error.way_round
    )
    if node is None and stage.phase == "conversion":
        headline = f"Engine {stage.name} failed, and no node is named. {error.reason}"
        rows.append(
            ("next", "`debugtrt reduce model.pt2 -o DIR` finds the ops that cause it")
        )
    data = {
        "compile": compile_.number,
        "stage": stage.heading(),
        "error": {
            **{key: getattr(error, key) for key in _ERROR_KEYS},
            "node": node.name if node else None,
            "tripped": tripped,
        },
        "node": explain_node(compile_, node.id).data if node else None,
    }
    return Answer("failure", headline, rows, data)


def _explain_other_end(compile_: Compile) -> Answer:
    data: dict[str, Any] = {"compile": compile_.number}
    if compile_.status == "compiled":
        hint = "Give a node, layer, module or file.py:LINE to ask about."
        return Answer("success", f"Nothing failed. {hint}", [], data)
    stage = compile_.running or (compile_.stages[-1] if compile_.stages else None)
    when = "in" if compile_.running else "after"
    place = f"{when} {stage}" if stage else "before its first stage"
    data["stage"] = stage.heading() if stage else None
    headline = (
        f"The recording ends {place}: the process crashed or was killed there, its disk "
        "filled, or it is still running."
    )
    return Answer("unfinished", headline, [], data)
