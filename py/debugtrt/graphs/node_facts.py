"""Where a node, or a stage, is."""

from __future__ import annotations

from torch.fx import Node

from ..format.call_stacks import code_rows, users_line
from ..format.findings import Place
from ..format.from_core import SourceLine
from .hook_api import GraphHookInfo, origin


def about_node(node: Node | None, replaced: Node | None = None) -> Place:
    """Where the node is. If a pass made it with no origin, use that of the node it `replaced`."""
    if node is None:
        return Place()
    known = node if replaced is None or origin.source_of(node) else replaced
    # Tracers give placeholders and weights the metadata of a neighbour.
    is_op = known.op.startswith("call_")
    stack = origin.stack_of(known) if is_op else ()
    module = origin.module_path(known) if is_op else None
    rows, own = dict(code_rows(stack, module)), users_line(stack)
    return Place(
        node=node.name,
        op=origin.op_name(node.target),
        source=str(stack[-1]) if stack else None,
        user_source=str(own) if own else None,
        module=module,
        code=rows["your code"],
        library=rows["library"],
    )


def about_stage(info: GraphHookInfo) -> Place:
    return Place(info.index, str(info.phase), info.name, info.graph_path)


def about_line(line: SourceLine | None) -> Place:
    if line is None:
        return Place()
    return Place(source=str(line), user_source=str(line), code=f"{line}   {line.text}")
