"""The cause of a failed stage. It starts from the fork's own `blame`, and looks further."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch.fx import GraphModule, Node

from ...format.findings import Finding
from ...format.from_core import branch_key
from ...format.lists import at_most
from ...format.remedy import Remedy
from ...graphs.code_places import place_of_function
from ...graphs.hook_api import (
    Blame,
    GraphHookError,
    GraphHookInfo,
    Phase,
    blame,
    lowering_passes,
    nodes_by_name,
    value_of,
)
from ...graphs.remedies import excluding, setting
from ..plain_data import plain_finding
from . import values
from .frames import (
    asked_for_a_shape,
    in_a_validator,
    interpreter_in,
    node_in_hand,
    place_of,
    raised_at,
)
from .wording import binding_error, short_reason

_LOGGER = logging.getLogger("debugtrt")

Rows = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class FailureCause(Blame):
    """A `Blame` with more evidence. `remedy` takes the place of its `exclude`."""

    remedy: Remedy | None = None  # not tried
    details: Rows = ()  # (label, text): the evidence, and whose code is at fault
    finding: Finding | None = None  # if a check such as Verify stopped the compile


def find_cause(
    gm: GraphModule, info: GraphHookInfo, made_by: Mapping[str, str] | None = None
) -> FailureCause:
    """`made_by` names the lowering pass that made a node, for those that a pass made."""
    first = blame(gm, info)
    cause = FailureCause(
        first.reason, first.node, first.tripped, first.layer, first.tensorrt
    )
    try:
        return _look_further(cause, nodes_by_name(gm), info, made_by or {})
    except Exception:  # a graph that failed may be broken in any way
        _LOGGER.warning("Looking for the failure's cause went wrong.", exc_info=True)
        return cause


def _look_further(
    cause: FailureCause,
    nodes: Mapping[str, Node],
    info: GraphHookInfo,
    made_by: Mapping[str, str],
) -> FailureCause:
    error = info.error
    assert error is not None
    if isinstance(error, GraphHookError):
        return _from_a_hook(error, cause.reason, info)
    refused = info.report and not info.report.segments
    if (
        info.phase is Phase.PARTITION
        and refused
        and info.settings.require_full_compilation
    ):
        return _not_all_supported(cause, info)
    if cause.node is None and not info.is_build:
        cause = _from_frames(cause, error, nodes, info.phase)

    node = nodes.get(cause.node or "")
    reason = binding_error(error) or short_reason(cause.reason, node, cause.layer)
    cause = replace(
        cause, reason=reason, details=(*cause.details, *_raised_by(info, cause))
    )
    if node is None:
        return cause
    if node.op == "placeholder" and not info.is_build:
        kind = type(value_of(node)).__name__.removeprefix("Fake")
        return replace(
            cause, details=(("input", f"{node.name}, of type {kind}"), *cause.details)
        )
    if info.phase is Phase.CONVERSION and (cause.tripped or cause.layer):
        cause = _with_exclusion(cause, node, nodes, info)
    elif info.phase is Phase.PARTITION and in_a_validator(error):
        # An excluded op is never shown to its validator.
        reason = f"the check of whether a converter takes it raised {cause.reason}"
        cause = replace(cause, reason=reason, remedy=excluding([node], info.settings))

    text = " ".join([str(error).partition("\n\nWhile executing")[0], *cause.tensorrt])
    text = values.complaint_in(text)
    passes = {nodes[key]: name for key, name in made_by.items() if key in nodes}
    bad = (
        _from_a_converter(node, text, info)
        or values.from_a_pass(node, passes, text)
        or values.from_data(node, nodes, text)
        or values.at_the_output(node, text)
    )
    if bad is not None:
        return _blaming(bad, cause, nodes, info)
    is_double = "truncate_double" in text and node.op == "call_function"
    if (
        is_double
        and value_of(node) is not None
        and not values.has_dtype(node, torch.float64)
    ):
        note = (
            "this op has no float64 input or result, so its converter made that value"
        )
        return replace(cause, details=(*cause.details, ("note", note)))
    return cause


def _from_a_hook(
    error: GraphHookError, reason: str, info: GraphHookInfo
) -> FailureCause:
    if not (said := getattr(error, "finding", None)):
        return FailureCause(reason)
    found = Finding.from_dict(plain_finding(said))
    inside = (found.place.graph_path or "").removeprefix(info.graph_path).lstrip(".")
    node = found.place.node and branch_key(inside, found.place.node)
    return FailureCause(str(found), node, remedy=found.remedy, finding=found)


def _not_all_supported(cause: FailureCause, info: GraphHookInfo) -> FailureCause:
    """The partitioner refused, and the report has nothing but the ops in the way."""
    assert info.report is not None
    ops = [f for f in info.report.fallbacks if f.op != "_operator.getitem"]
    if not ops:
        return cause
    rows = []
    for op in ops:
        why = f"{op.reason} ({op.detail})" if op.detail else op.reason
        name = op.op.removeprefix("torch.ops.")
        rows.append(f"{op.node}   {name}   {op.source or 'unknown'}   {why}")
    shown = at_most(rows, 20, "; see `debugtrt partitions`")
    reason = (
        f"require_full_compilation is set, and {len(ops)} op(s) can't run in TensorRT. "
        f"For this one the reason is {ops[0].reason}."
    )
    remedy = setting(require_full_compilation=False)
    details = tuple(("in the way", text) for text in shown)
    return FailureCause(reason, ops[0].node, remedy=remedy, details=details)


def _from_frames(
    cause: FailureCause, error: BaseException, nodes: Mapping[str, Node], phase: Phase
) -> FailureCause:
    found = node_in_hand(error, nodes)
    # Decomposition traces a new graph, which uses the same names for other nodes.
    if found is None and phase is not Phase.DECOMPOSITION:
        # Only a quoted name counts: a bare `add` or `sum` may be plain English.
        first = str(error).partition("\n")[0]
        quoted = re.findall(r"%(\w+)|[Nn]ode '?(\w+)|Argument '(\w+)'", first)
        names = [name for name in map("".join, quoted) if name in nodes]
        names = [name for name in names if nodes[name].op != "output"]
        found = (names[0], "the error's message names it") if names else None
    if found is None:
        return cause
    key, evidence = found
    return replace(cause, node=key, tripped=key, details=(("evidence", evidence),))


def _raised_by(info: GraphHookInfo, cause: FailureCause) -> Rows:
    """The line of the pass or converter that raised. If TensorRT objected, that says little."""
    assert info.error is not None
    frame = raised_at(info.error)
    if frame is None or cause.tensorrt or info.phase is Phase.DECOMPOSITION:
        return ()
    inside = f", of the pass {info.name}" if info.is_pass else ""
    return (("raised at", place_of(frame) + inside),)


def _with_exclusion(
    cause: FailureCause, node: Node, nodes: Mapping[str, Node], info: GraphHookInfo
) -> FailureCause:
    rank = values.rank_of(node)
    if rank <= values.MAX_RANK:
        return replace(cause, remedy=excluding([node], info.settings))
    # Excluding this op alone would hand the same tensor to the next one.
    others = (n for n in nodes.values() if values.rank_of(n) > values.MAX_RANK)
    reason = f"it needs {rank} dimensions, and TensorRT allows {values.MAX_RANK}."
    return replace(cause, reason=reason, remedy=excluding(others, info.settings))


def _from_a_converter(
    node: Node, text: str, info: GraphHookInfo
) -> values.BadValue | None:
    assert info.error is not None
    interpreter = interpreter_in(info.error)
    if interpreter is None:
        return None
    converted = {each.node: each for each in interpreter.ctx.converted_nodes.values()}
    asked = asked_for_a_shape(info.error)
    if asked and (
        bad := values.without_a_shape(node, converted, interpreter.ctx.net, asked)
    ):
        return bad
    return values.from_a_converter(node, converted, text, info.settings.truncate_double)


def _blaming(
    bad: values.BadValue,
    cause: FailureCause,
    nodes: Mapping[str, Node],
    info: GraphHookInfo,
) -> FailureCause:
    key = next(key for key, node in nodes.items() if node is bad.node)
    remedy, details = cause.remedy, cause.details
    if bad.converter is not None:
        remedy, details = (
            excluding([bad.node], info.settings),
            (("converter", bad.converter),),
        )
    elif bad.by_pass is not None:
        place = place_of_function(lowering_passes().get(bad.by_pass))
        remedy = Remedy(skip_passes=[bad.by_pass])
        details = (("pass", f"{bad.by_pass}, at {place or 'an unknown line'}"),)
    return replace(
        cause,
        reason=f"{bad.what} Then {cause.reason}",
        node=key,
        tripped=cause.node,
        layer=None,
        remedy=remedy,
        details=details,
    )
