"""Explain how a compile ended."""

from __future__ import annotations

from dataclasses import replace

from ..format.call_stacks import code_rows, users_line
from ..format.findings import FAILURE, FAULT, Finding, Place
from ..format.from_core import failure_headline, failure_rows
from ..format.nodes import RecordedNode
from .deaths import REDUCE, explain_unfinished
from .document import Answer, Rows
from .model import Compile, RecordedStage
from .trace import explain_node, line_rows, origin_rows, short_op

_NONE_KNOWN = (
    f"No workaround is known. `debugtrt fix` looks for options that work. Or {REDUCE}."
)
_BEFORE_A_GRAPH = (
    "No workaround is known. Check the arguments of this call: `debugtrt fix` and "
    "`debugtrt reduce` can only start once there is a graph."
)
_IN_A_CALL = (
    "No workaround is known beyond what that error says. If an option may be the cause, "
    "`debugtrt fix` looks for others."
)
_NOT_TRIED = (
    "That is not tried yet. `debugtrt fix` finds options that work, and proves them."
)


def explain_failure(compile_: Compile) -> Answer:
    """For a compile that failed, or did not finish."""
    stage = compile_.failed
    if stage is not None and stage.error is not None:
        return _explain_error(compile_, stage, stage.error)
    return explain_unfinished(compile_)


def failure_of(compile_: Compile) -> Finding:
    """`explain_failure` as a finding. The fact `line` holds the source line's text, if known."""
    answer, stage = explain_failure(compile_), compile_.failed or compile_.running
    error, failure = compile_.raised, stage.error if stage else None
    place, line = Place(user_source=compile_.caller), None
    if error and error.stack:
        said = answer.data["error"]
        place = Place(source=said["source"], module=said["module"])
    elif error and error.node is not None:
        node = compile_.node(compile_.across_boundaries(error.node))
        tripped = None if error.tripped is None else compile_.node(error.tripped)
        near = _nearest_with_line(compile_, node, tripped)
        place = replace(place, node=node.name, op=short_op(node), module=near.module)
        if near.source is not None:
            own, line = users_line(near.stack), near.source.text
            place = replace(
                place, source=str(near.source), user_source=own and str(own)
            )
    if stage is not None:
        place = replace(place, index=stage.index, phase=stage.phase, stage=stage.name)
    remedy, facts = failure.remedy if failure else None, {"line": line}
    return Finding(
        FAILURE, answer.headline, FAULT, place, remedy, facts, compile_.number
    )


def explain_finding(number: int | None, finding: Finding) -> Answer:
    """Explain a finding. `number` is the number of its compile."""
    data = {"compile": number, "finding": finding.to_dict()}
    return Answer("finding", str(finding), _finding_rows(finding), data)


def _finding_rows(finding: Finding) -> Rows:
    at = finding.place
    stage = None if at.index is None else f"{at.index}, {at.phase} {at.stage}"
    rows: Rows = [("stage", stage), *finding.rows]
    rows = rows if finding.remedy is None else _with_caution(rows)
    otherwise = _IN_A_CALL if finding.kind == "call_failed" else _NONE_KNOWN
    return with_next_step(rows, otherwise) if finding.is_fault else rows


def with_next_step(rows: Rows, otherwise: str = _NONE_KNOWN) -> Rows:
    """Move the "next" rows to the end. If there is no step and no workaround, add `otherwise`."""
    steps: Rows = [row for row in rows if row[0] == "next" and row[1]]
    is_answered = steps or any(
        text for label, text in rows if label in ("workaround", "tried")
    )
    return [row for row in rows if row[0] != "next"] + (
        steps if is_answered else [("next", otherwise)]
    )


def _dtype_rows(compile_: Compile, node: RecordedNode, dtype: str | None) -> Rows:
    """A row that names the op where `dtype` began, if `node` only takes it or passes it on."""
    maker, seen = node, set()
    while dtype is not None and maker.id not in seen:
        seen.add(maker.id)
        inputs = (compile_.node(compile_.across_boundaries(n)) for n in maker.inputs)
        maker = next((n for n in inputs if f"@{dtype}" in (n.value or "")), maker)
    if maker is node or dtype is None:
        return []
    what = (
        f"{maker.name} ({short_op(maker)})"
        if maker.inputs
        else f"the input {maker.name}"
    )
    line = dict(line_rows(compile_, maker)).get("your code") if maker.inputs else None
    return [(f"{dtype} from", "   ".join(filter(None, (what, line))))]


def _with_caution(rows: Rows) -> Rows:
    """Say below the workaround, if there is one, that nobody has tried it."""
    for place, (label, text) in enumerate(rows, 1):
        if label == "workaround" and text:
            return [*rows[:place], (label, _NOT_TRIED), *rows[place:]]
    return rows


def _nearest_with_line(
    compile_: Compile, node: RecordedNode, tripped: RecordedNode | None
) -> RecordedNode:
    """`node` if it has a source line; else the node that tripped over it, or its parent."""
    link = compile_.links.get(node.id)
    is_inserted = link is not None and link.how == "inserted" and len(link.parents) == 1
    before = compile_.node(link.parents[0]) if link and is_inserted else None
    return next((n for n in (node, tripped, before) if n and n.source), node)


def _nearest_line(
    compile_: Compile, node: RecordedNode, tripped: RecordedNode | None
) -> Rows:
    near = _nearest_with_line(compile_, node, tripped)
    whose = f"that is the line of {near.name}, whose result {node.name} takes"
    note: Rows = [] if near is node or near is tripped else [("note", whose)]
    return [*line_rows(compile_, near), *note]


def _explain_error(compile_: Compile, stage: RecordedStage, failure: Finding) -> Answer:
    error, reason = failure.raised, str(failure)
    assert error is not None
    guilty = None if error.node is None else compile_.across_boundaries(error.node)
    node = None if guilty is None else compile_.node(guilty)
    tripped = None if error.tripped is None else compile_.node(error.tripped)
    names = node.name if node else None, tripped.name if tripped else None
    own = users_line(error.stack)
    data = {
        "compile": compile_.number,
        "stage": stage.heading(),
        "error": {
            "type": error.type,
            "message": error.message,
            "reason": reason,
            "layer": error.layer,
            "tensorrt": error.tensorrt,
            "way_round": failure.remedy and str(failure.remedy),
            "node": names[0],
            "tripped": names[1],
            "details": list(failure.details),
            "source": str(own or error.stack[-1]) if error.stack else None,
            "module": failure.place.module if error.stack else None,
        },
        "node": explain_node(compile_, node.id).data if node else None,
    }
    details: Rows = [(label, text) for label, text in failure.details]
    if failure.kind != FAILURE:
        return Answer("failure", reason, _finding_rows(failure), data)
    if not compile_.history:
        what = "Export failed" if stage.name == "export" else "The inputs were refused"
        where = (
            code_rows(error.stack, failure.place.module, compile_.caller)
            if error.stack
            else []
        )
        rows: Rows = [*where, ("called at", compile_.caller), *details]
        return Answer(
            "failure", f"{what}: {reason}", with_next_step(rows, _BEFORE_A_GRAPH), data
        )

    inside = (
        f", in {stage.graph_path}" if stage.graph_path not in ("", stage.name) else ""
    )
    headline = failure_headline(*names, reason)
    op, origin = None, []
    if node is not None:
        op = short_op(node)
        origin = [
            *_nearest_line(compile_, node, tripped),
            *_dtype_rows(compile_, node, error.dtype),
            *origin_rows(compile_, node.id),
        ]
    logged = [] if "TensorRT says" in reason and node else error.tensorrt
    rows = [("stage", f"{stage.index}, {stage.phase} {stage.name}{inside}")]
    rows += failure_rows(
        op, [*origin, *details], error.layer, reason, logged, failure.way_round
    )
    if node is None and any(label == "option" for label, _ in details):
        headline = f"The compile call is the cause: {reason}"
        rows.insert(1, ("called at", compile_.caller))
    elif node is None and stage.phase == "conversion":
        headline = f"Engine {stage.name} failed, and no node is named. {reason}"
    return Answer("failure", headline, with_next_step(_with_caution(rows)), data)
