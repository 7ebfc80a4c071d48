"""Keep module paths and source lines through the steps that would drop them."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from .scope import ScopedVar

if TYPE_CHECKING:
    from .protocols import CompilationSettings

# By the id of a node's `nn_module_stack`: that stack, and a copy to pop from.
STACK_COPIES: ScopedVar[dict[int, tuple[Any, Any]] | None] = ScopedVar(None)


class RecoveredStack(dict[str, Any]):
    """An `nn_module_stack` that a node has only thanks to `trace_with_origins`."""


def trace_with_origins(
    trace: Callable[..., Any],
    settings: CompilationSettings,
    gm: object,
    *args: object,
    **kwargs: object,
) -> Any:
    """Call `trace(gm, ...)` so that each node's origin goes to the ops that it becomes.

    Tracing a graph's generated code loses the origins. Tracing an interpreter keeps them.
    """
    if not settings.name_layers or not isinstance(gm, torch.fx.GraphModule):
        return trace(gm, *args, **kwargs)
    interpreter = torch.fx.Interpreter(gm)
    interpreter.extra_traceback = False  # an error's message stays as it was
    with torch.fx.traceback.preserve_node_meta():
        result = trace(interpreter.run, *args, **kwargs)
    for node in result.graph.nodes:
        if "nn_module_stack" in node.meta:
            node.meta["nn_module_stack"] = RecoveredStack(node.meta["nn_module_stack"])
    return result


def stack_to_pop(stack: Any) -> Any:
    """A copy of an `nn_module_stack` for `get_node_name`, which may pop from it.

    Nodes share stacks, so one node's pop changes the next node's name. Refit finds weights
    by those names, so within a compile the copies are shared in the same way.
    """
    if not stack or isinstance(stack, RecoveredStack):
        return None
    copies = STACK_COPIES.get()
    if copies is None:
        return copy.copy(stack)
    if id(stack) not in copies:
        # The stack itself is held so that no other object can get its id.
        copies[id(stack)] = stack, copy.copy(stack)
    return copies[id(stack)][1]
