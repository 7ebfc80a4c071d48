"""Put each layer's module, node and source line into its metadata."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from torch.fx import Node

from .layer_metadata import LayerOrigin, encode
from .origin import module_path, source_of
from .scope import current_scope
from .tracing import RecoveredStack


def tag_layers(made: Iterable[tuple[Any, Node]], outermost: Node) -> None:
    """`outermost` is the node being converted or, inside a branch, its torch.cond."""
    texts: dict[Node, str] = {}
    for layer, node in made:
        if node not in texts:
            module, source = module_of(node), source_of(node)
            if module is None and node.graph is not outermost.graph:
                module = module_path(outermost)
            origin = LayerOrigin(module, node.name, str(source) if source else None)
            texts[node] = encode(origin)
        layer.metadata = texts[node]


def module_of(node: Node) -> str | None:
    """The module that ran `node` or, for a weight, the module that holds it."""
    module = module_path(node)
    if module is None and node.op == "get_attr" and "from_node" in node.meta:
        holder, _, name = str(node.target).rpartition(".")
        # Tracers and passes put their own constants on the top module, under such names.
        made_up = not holder and name.startswith(("_", "lifted_tensor"))
        return None if made_up else holder
    return module


def stack_to_pop(stack: Any) -> Any:
    """A copy of an `nn_module_stack` for `get_node_name`, which may pop from it.

    Nodes share stacks, so one node's pop changes the next node's name. Refit finds weights
    by those names, so within a compile the copies are shared in the same way.
    """
    if not stack or isinstance(stack, RecoveredStack):
        return None
    copies = current_scope().stack_copies
    if copies is None:
        return copy.copy(stack)
    if id(stack) not in copies:
        copies[id(stack)] = (
            stack,
            copy.copy(stack),
        )  # held, so that its id stays its own
    return copies[id(stack)][1]
