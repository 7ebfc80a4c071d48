"""Check that a graph hook can be called, and call it."""

from __future__ import annotations

import inspect
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch.fx import GraphModule

from .hook_info import GraphHook, GraphHookError, GraphHookInfo, Phase

Graph: TypeAlias = GraphModule | torch.export.ExportedProgram
_FAKE = torch._C._TorchDispatchModeKey.FAKE


@dataclass
class RunningStage:
    """A stage that the compiler has begun. One that makes a new graph sets `result`."""

    name: str
    phase: Phase
    graph: Graph
    facts: dict[str, Any] = field(default_factory=dict)  # fields of GraphHookInfo
    result: object = None

    @property
    def gm(self) -> GraphModule:
        graph = self.result if isinstance(self.result, Graph) else self.graph
        return graph if isinstance(graph, GraphModule) else graph.graph_module

    @property
    def path(self) -> str:
        return str(self.facts.get("graph_path", ""))


def name_of(function: object) -> str:
    """The name of a hook or a pass, be it a function, a partial or an object."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def checked_hooks(given: Any) -> tuple[GraphHook, ...]:
    """`graph_hooks=` as a tuple. Raises TypeError for what can't be called as a hook."""
    several = isinstance(given, (list, tuple)) and not callable(given)
    hooks = tuple(given) if several else () if given is None else (given,)
    for hook in hooks:
        if not callable(hook):
            raise TypeError(
                "graph_hooks takes a function hook(gm, info) or a list of them, and got "
                f"{hook!r}, which is not callable."
            )
        _check_signature(hook, name_of(hook))
        if hasattr(hook, "before_stage"):
            _check_signature(hook.before_stage, f"{name_of(hook)}.before_stage")
    return hooks


def _check_signature(function: Callable[..., object], name: str) -> None:
    if inspect.isclass(function):
        raise TypeError(f"graph_hooks got the class {name}. Pass an instance of it.")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(
            f"Graph hook {name} is async or a generator, so calling it would do nothing. "
            "Make it a plain function."
        )
    try:
        inspect.signature(function).bind(None, None)
    except ValueError:  # a builtin whose signature is not known
        pass
    except TypeError:
        raise TypeError(
            f"Graph hook {name}{inspect.signature(function)} can't be called with two "
            "arguments. Define it to take (gm, info)."
        ) from None


def call_title(hook: object, info: GraphHookInfo, when: str) -> str:
    stage = f"stage {info.index} ({info.phase} {info.name})"
    return f"Graph hook {name_of(hook)}, called {when} {stage},"


def call_hook(hook: Any, gm: GraphModule, info: GraphHookInfo, when: str) -> None:
    """Whatever the hook raises comes out as a GraphHookError that names it and the stage."""
    function = hook.before_stage if when == "before" else hook
    # The torch.compile backend runs in fake mode, and hooks expect real tensors.
    fake_mode = torch._C._unset_dispatch_mode(_FAKE)
    try:
        function(gm, info)
    except GraphHookError:
        raise
    except Exception as error:
        # The message has the line, because torch.compile drops the cause's traceback.
        frame = traceback.extract_tb(error.__traceback__, 2)[-1]
        line = f"{os.path.basename(frame.filename)}:{frame.lineno}"
        what = f"raised {type(error).__name__} at {line}: {error}"
        raise GraphHookError(f"{call_title(hook, info, when)} {what}") from error
    finally:
        if fake_mode is not None:
            torch._C._set_dispatch_mode(fake_mode)
