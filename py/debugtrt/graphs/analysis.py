"""What can be told of a graph without running it."""

from __future__ import annotations

import operator
import re
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

_STEPWISE = re.compile(
    r"\b(floor|floor_divide|ceil|round|trunc|sign|remainder|fmod)\b|(?<!de)quantize"
)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_item(node: Node) -> bool:
    """Whether the node only picks one of another's results."""
    return node.target is operator.getitem


def is_custom(node: Node) -> bool:
    """Whether the node's op comes from a library or from the user, and not from PyTorch."""
    is_op = isinstance(node.target, torch._ops.OpOverload)
    return is_op and node.target.namespace not in ("aten", "prims")  # type: ignore[union-attr]


def only_reads(node: Node) -> bool:
    """Whether the node is known to write to none of its inputs."""
    if isinstance(node.target, torch._ops.OpOverload):
        return not node.target._schema.is_mutable
    return node.op in ("placeholder", "get_attr") or is_item(node)


def live_nodes(graph: Graph) -> set[Node]:
    """The nodes that an output, or a write in place, may depend on."""
    live: set[Node] = set()
    for node in reversed(graph.nodes):
        if not only_reads(node) or not live.isdisjoint(node.users):
            live.add(node)
    return live


def maybe_written(graph: Graph) -> set[Node]:
    """The nodes whose memory may be written to, directly or through a view."""
    written: set[Node] = set()
    for node in reversed(graph.nodes):
        writes = node.op != "output" and not only_reads(node)
        if writes or (node in written and _may_be_a_view(node)):
            written.update(node.all_input_nodes)
    return written


def _may_be_a_view(node: Node) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return True
    composite = node.target.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )
    # Composite ops such as `dropout` return their input without declaring it.
    return composite or any(r.alias_info for r in node.target._schema.returns)


def used_items(node: Node) -> dict[int, Node]:
    """For a node with several results: by position, the `getitem` of each that is used.

    Unused results may hold anything, as attention's random seed does in inference.
    """
    items = (user for user in node.users if is_item(user) and user.users)
    return {at: item for item in items if isinstance(at := item.args[1], int)}


def is_discrete(node: Node, value: Any) -> bool:
    """Whether the least change in its inputs can change the node's value by a whole step."""
    tensors = tensors_in(value)
    # The steps of an 8-bit float are as coarse as those of an integer.
    whole = any(
        t.element_size() == 1 or not (t.is_floating_point() or t.is_complex())
        for t in tensors
    )
    rounds = node.kwargs.get("rounding_mode") or _STEPWISE.search(str(node.target))
    return whole or bool(rounds)
