"""What a finding says of a node."""

from __future__ import annotations

from torch.fx import Node

from ..format.call_stacks import code_rows, users_line
from ..format.findings import FindingDict as Finding
from .hook_api import origin

NO_NODE: Finding = {"node": None, "source": None, "module": None}


def about_node(node: Node, replaced: Node | None = None) -> Finding:
    """A node that a pass made may have no origin, where the one that it `replaced` has."""
    known = node if replaced is None or origin.source_of(node) else replaced
    # Tracers give placeholders and weights the metadata of a neighbour.
    is_op = known.op.startswith("call_")
    stack = origin.stack_of(known) if is_op else ()
    module = origin.module_path(known) if is_op else None
    rows, own = dict(code_rows(stack, module)), users_line(stack)
    return {
        "node": node.name,
        "op": origin.op_name(node.target),
        "source": str(stack[-1]) if stack else None,
        "user_source": str(own) if own else None,
        "module": module,
        "code": rows["your code"] or "",
        "library": rows["library"],
    }


def place(facts: Finding) -> str:
    line = facts.get("user_source") or facts["source"]
    return f"{facts['node']} ({line or 'source unknown'})"
