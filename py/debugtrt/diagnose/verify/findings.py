"""What Verify says: plain data for the recording, and the text of its error."""

from __future__ import annotations

import math

from torch.fx import Node

from ..._hook_api import GraphHookError, GraphHookInfo, origin
from ...format.findings import Finding, about_remedy, facts_of
from ...format.from_core import code_row, layout
from ...format.remedy import Remedy
from ...graphs.analysis import is_item
from .comparison import Difference

NO_NODE: Finding = {"node": None, "source": None, "module": None}


class VerificationError(GraphHookError):
    """The compile changed what the model computes. `finding` holds the facts as plain data."""

    def __init__(self, message: str, finding: Finding | None = None) -> None:
        super().__init__(message)
        self.finding: Finding = finding or {}


def title(info: GraphHookInfo) -> str:
    return f"Stage {info.index} ({info.phase} {info.name})"


def finding(kind: str, info: GraphHookInfo, message: str, *more: Finding) -> Finding:
    found: Finding = {
        "kind": kind,
        "message": message,
        "stage": info.name,
        "index": info.index,
        "phase": str(info.phase),
        "graph_path": info.graph_path,
    }
    for facts in more:
        found.update(facts)
    return found


def not_checked(info: GraphHookInfo, reason: str) -> Finding:
    return finding("not_checked", info, f"{title(info)} was not checked: {reason}")


def about_node(node: Node, replaced: Node | None = None) -> Finding:
    """A node that a pass made may have no origin, where the one that it `replaced` has."""
    known = node if replaced is None or origin.source_of(node) else replaced
    # Tracers give placeholders and weights the metadata of a neighbour.
    is_op = known.op.startswith("call_")
    source = origin.source_of(known) if is_op else None
    module = origin.module_path(known) if is_op else None
    return {
        "node": node.name,
        "op": origin.op_name(node.target),
        "source": str(source) if source else None,
        "module": module,
        "code": code_row(source, module),
    }


def about_error(found: Difference) -> Finding:
    def finite(error: float | None) -> float | None:  # JSON has no infinity
        return error if error is None or math.isfinite(error) else None

    return {
        "absolute_error": finite(found.absolute),
        "relative_error": finite(found.relative),
        "rtol": found.rtol,
        "atol": found.atol,
    }


def about_excluding(node: Node, info: GraphHookInfo) -> Finding:
    """The workaround for a node that goes wrong in TensorRT."""
    if node.op != "call_function" or is_item(node):
        return about_remedy(None)
    ops = map(origin.op_name, (*info.settings.torch_executed_ops, node.target))
    return about_remedy(Remedy.excluding(*ops))


def about_skipping(info: GraphHookInfo) -> Finding:
    """The workaround for a faulty stage. Only a pass can be done without."""
    return about_remedy(Remedy(skip_passes=[info.name]) if info.is_pass else None)


def place(facts: Finding) -> str:
    return f"{facts['node']} ({facts['source'] or 'source unknown'})"


def error_for(found: Finding) -> VerificationError:
    rows = [("your code", found.get("code")), *facts_of(found)]
    return VerificationError(layout(found["message"], rows), found)
