"""What is kept of a node after it has run: text and a value, since passes edit nodes."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node

from ..._hook_api import arguments, origin
from ...format.from_core import SLOT


@dataclass(frozen=True)
class Step:
    name: str
    op: str
    call: str  # the op and its arguments, with a SLOT for each node
    inputs: tuple[str, ...]  # the nodes among the arguments, in order
    ancestry: tuple[tuple[int, str], ...]  # (graph id, name) of what it was traced from
    source: Any
    module: str | None
    value: Any
    live: bool
    branch: str = ""  # the path of the `cond` branch that it is in

    def key_of(self, name: str) -> str:
        """A trace's key for a node of this one's graph."""
        return f"{self.branch}/{name}".lstrip("/")

    def __str__(self) -> str:
        pieces = self.call.split(SLOT)
        names = (*self.inputs, "")
        return "".join(a + b for a, b in zip(pieces, names, strict=False))


def step_of(node: Node, value: Any, live: bool) -> Step:
    op, (shown, nodes) = origin.op_name(node.target), arguments(node)
    call = f"{op.removeprefix('torch.ops.')}({shown})"
    inputs = tuple(used.name for used in nodes)
    source, module = origin.source_of(node), origin.module_path(node)
    ancestry = tuple(origin.traced_from(node))
    return Step(node.name, op, call, inputs, ancestry, source, module, value, live)


def live_nodes(graph: Graph) -> set[Node]:
    """The nodes that an output, or a write in place, may depend on."""
    live: set[Node] = set()
    for node in reversed(graph.nodes):
        if not _is_pure(node) or not live.isdisjoint(node.users):
            live.add(node)
    return live


def _is_pure(node: Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        return not node.target._schema.is_mutable
    return node.op in ("placeholder", "get_attr") or node.target is operator.getitem
