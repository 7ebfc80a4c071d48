"""Keep module paths and source lines through the tracers that would drop them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch

from .origin import DynamoFrame

if TYPE_CHECKING:
    from .protocols import CompilationSettings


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


def find_dynamo_frame() -> DynamoFrame:
    """Work out where in the model the graph that torch.compile is compiling sits.

    Dynamo tells a backend nothing of that, but it compiles while the model runs. So the
    modules whose calls are on Python's stack are the ones around the graph.
    """
    running = []  # innermost first
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "compile_wrapper":
        if frame.f_code is torch.nn.Module._call_impl.__code__:
            running.append(frame.f_locals["self"])
        frame = frame.f_back

    paths: dict[int, list[str]] = {}
    module = ""
    if frame and running:
        for path, part in running[-1].named_modules(remove_duplicate=False):
            paths.setdefault(id(part), []).append(path)
        module = next(paths[id(part)][0] for part in running if id(part) in paths)
    tag = torch._guards.CompileContext.current_compile_id()
    return DynamoFrame(str(tag or "0/0"), module, paths)
