"""The module and the source line that a node came from. None means unknown."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .replayed_views import View, replayed
from .scope import current_scope
from .source_lines import SourceLine, lines_in

# Dynamo spells a path as the expression that reached it: L['self']._modules['fc'].
_DYNAMO_ROOT = re.compile(r"[LG]\['\w+'\]")
_DYNAMO_STEP = re.compile(r"""\[(['"])(.*?)\1\]|\[(\d+)\]|\.([^.\[,)]+)|, '(.*?)'\)""")


@dataclass(frozen=True)
class DynamoFrame:
    """The Python frame that torch.compile is compiling.

    After a graph break, Dynamo's paths start at that frame and not at the model.
    """

    tag: str  # Dynamo's own id of the graph, such as "1/0"
    module: str  # the path of the module that is running
    paths: Mapping[int, list[str]]  # id(module) -> its paths in the model


def module_path(node: torch.fx.Node) -> str | None:
    """The path of the innermost module that ran `node`; "" for the model itself."""
    frame = current_scope().dynamo_frame
    view = _replayed_view(node)
    stack = view.module_stack if view else node.meta.get("nn_module_stack")
    if not stack:  # Dynamo gives no stack to the ops of the frame's own module
        return frame.module if frame and node.meta.get("stack_trace") else None
    for key in reversed(stack):
        path = str(stack[key][0])
        if "['" not in path:
            return None if path.startswith("_empty_nn_module_stack") else path
        if not (frame and frame.paths):
            return _plain_path(path)
        identity = key.partition("@")[0]
        # A module that is no part of the model counts as code of the one that called it.
        if identity.isdigit() and (known := frame.paths.get(int(identity))):
            from_frame = f"{frame.module}.{_plain_path(path)}".strip(".")
            return from_frame if from_frame in known else known[0]
    return frame.module if frame else None


@functools.lru_cache(maxsize=4096)
def _plain_path(expression: str) -> str:
    root = _DYNAMO_ROOT.search(expression)
    if root is None:
        return expression
    steps = [root[0][3:-2]] if root[0] not in ("L['self']", "L['fn']") else []
    for found in _DYNAMO_STEP.finditer(expression, root.end()):
        steps += filter(None, found.groups()[1:])
    return ".".join(step for step in steps if step != "_modules")


def stack_of(node: torch.fx.Node) -> tuple[SourceLine, ...]:
    """The lines outside torch that were running for `node`, outermost first."""
    trace = node.meta.get("stack_trace")
    return lines_in(trace) if isinstance(trace, str) else ()


def source_of(node: torch.fx.Node) -> SourceLine | None:
    """The innermost of those."""
    stack = stack_of(node)
    return stack[-1] if stack else None


def traced_from(node: torch.fx.Node) -> Iterator[tuple[int, str]]:
    """(id of the graph, name) of each node that `node` was traced from, nearest first."""
    views = current_scope().views
    for source in _claimed_sources(node):
        if view := views and replayed(views, node, source):
            yield source[0], view.name
            return
        yield source


def _claimed_sources(node: torch.fx.Node) -> Iterator[tuple[int, str]]:
    sources = list(node.meta.get("from_node", ()))
    for source in sources:
        yield source.graph_id, source.name
        sources.extend(source.from_node)


def _replayed_view(node: torch.fx.Node) -> View | None:
    views = current_scope().views
    if not views or node.meta.get("stack_trace") not in views:
        return None
    found = (replayed(views, node, source) for source in _claimed_sources(node))
    return next(filter(None, found), None)


_OP_NAMES: dict[int, tuple[object, str]] = {}  # by id, since ops are slow to hash


def op_name(target: Any) -> str:
    """A node's target as `torch_executed_ops` spells it."""
    if isinstance(target, str):
        return target
    if known := _OP_NAMES.get(id(target)):
        return known[1]
    try:
        name = str(torch.fx.node._get_qualified_name(target))
    except Exception:  # a callable with no name
        return type(target).__name__
    # Any other callable may hold a model, so it can't be kept.
    if isinstance(target, torch._ops.OpOverload) or target is operator.getitem:
        _OP_NAMES[id(target)] = target, name
    return name
