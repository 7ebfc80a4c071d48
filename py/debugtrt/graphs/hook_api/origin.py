"""The op, the module and the source line of a node.

The fork's `module_path` reads only the node. The one here also knows where a graph sits in
the model after a graph break, and which views functionalization has traced again.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from ...core import decisions
from ...core.origin import plain_path, source_of
from ...core.scope import ScopedVar
from ...core.source_lines import SourceLine, lines_in
from .replayed_views import module_stack

__all__ = ["module_path", "note_dynamo_frame", "op_name", "source_of", "stack_of"]


@dataclass(frozen=True)
class DynamoFrame:
    """The Python frame that torch.compile is compiling.

    After a graph break, Dynamo's paths start at that frame and not at the model.
    """

    module: str  # the path of the module that is running
    paths: Mapping[int, list[str]]  # id(module) -> its paths in the model


DYNAMO_FRAME: ScopedVar[DynamoFrame | None] = ScopedVar(None, seen_by_hooks=True)


def note_dynamo_frame() -> None:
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
    DYNAMO_FRAME.set(DynamoFrame(module, paths))


def module_path(node: torch.fx.Node) -> str | None:
    """The path of the innermost module that ran `node`; "" for the model itself."""
    frame, stack = DYNAMO_FRAME.get(), module_stack(node)
    if not stack:  # Dynamo gives no stack to the ops of the frame's own module
        return frame.module if frame and node.meta.get("stack_trace") else None
    for key in reversed(stack):
        path = str(stack[key][0])
        if "['" not in path or not (frame and frame.paths):
            return plain_path(path)
        identity = key.partition("@")[0]
        # A module that is no part of the model counts as code of the one that called it.
        if identity.isdigit() and (known := frame.paths.get(int(identity))):
            from_frame = f"{frame.module}.{plain_path(path)}".strip(".")
            return from_frame if from_frame in known else known[0]
    return frame.module if frame else None


def stack_of(node: torch.fx.Node) -> tuple[SourceLine, ...]:
    """The lines outside torch that were running for `node`, outermost first."""
    return lines_in(node.meta.get("stack_trace") or "")


_OP_NAMES: dict[int, tuple[object, str]] = {}  # by id, since ops are slow to hash


def op_name(target: Any) -> str:
    """A node's target as `torch_executed_ops` spells it."""
    if known := _OP_NAMES.get(id(target)):
        return known[1]
    name = decisions.op_name(target)
    # Any other callable may hold a model, which the cache would keep alive.
    if isinstance(target, torch._ops.OpOverload) or target is operator.getitem:
        _OP_NAMES[id(target)] = target, name
    return name
