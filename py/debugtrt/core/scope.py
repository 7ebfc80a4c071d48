"""What a compile needs to remember and can't keep on an object that it passes around.

`CompilationSettings` would be the obvious place, but one such object may serve several
compiles at once: it is a default argument, and a hook may compile with `info.settings`. So
there is this one context variable, which belongs to the calling thread.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch.fx import GraphModule

    from .graph_state import GraphWatcher
    from .hook_info import GraphHook
    from .layer_names import LayerNamer
    from .origin import DynamoFrame
    from .replayed_views import Views
    from .run import Run


@dataclass
class Scope:
    """A scope starts as a copy of the one around it. What is set in it ends with it."""

    # What to do when the scope ends, and by then what its function returned.
    exits: ExitStack = field(default_factory=ExitStack, init=False)
    result: object = field(default=None, init=False)
    # The compile under way, if it has hooks.
    run: Run | None = None
    # Inside a hook: the hooks of the compiles that are waiting for it to return.
    calling: tuple[GraphHook, ...] = ()
    # The hooks of the `using_hooks` blocks around this point.
    block_hooks: tuple[GraphHook, ...] = ()
    # Inside a hook: what has just looked at the graph.
    watcher: GraphWatcher | None = None
    # The ranges that the user's `Input` specs put on the graph's symbols.
    input_bounds: Mapping[Any, Any] | None = None
    # Under torch.compile: where in the model the graph sits.
    dynamo_frame: DynamoFrame | None = None
    # Under torch.compile: the graph that Dynamo handed over.
    dynamo_graph: GraphModule | None = None
    # The views of the input graph that decomposition may trace again.
    views: Views | None = None
    # By the id of a node's `nn_module_stack`: that stack, and a copy to pop from.
    stack_copies: dict[int, tuple[Any, Any]] | None = None
    # The layer names used so far in the compile, each with the id of its graph.
    names_in_use: dict[str, int] | None = None
    # During a conversion. It can't be on `ctx`, which `set_layer_name` is not given.
    namer: LayerNamer | None = None


_SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope:
    return _SCOPE.get() or Scope()


def enter_scope(**changes: Any) -> Token[Scope | None]:
    """Start a scope that has no `exits` of its own. Give the result to `leave_scope`."""
    scope = copy.copy(current_scope())
    vars(scope).update(changes)
    return _SCOPE.set(scope)


def leave_scope(token: Token[Scope | None]) -> None:
    _SCOPE.reset(token)


@contextmanager
def new_scope(**changes: Any) -> Iterator[Scope]:
    token = enter_scope(exits=ExitStack(), result=None, **changes)
    try:
        with current_scope().exits:
            yield current_scope()
    finally:
        leave_scope(token)
