"""The module and the source line that a node came from. None means unknown."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .scope import Slot

_FRAME_LINE = re.compile(r'^ *File "(.*)", line (\d+), in .*(?:\n {4}(.*))?', re.M)
# Dynamo spells a path as the expression that reached it: L['self']._modules['fc'].
_DYNAMO_ROOT = re.compile(r"[LG]\['\w+'\]")
_DYNAMO_STEP = re.compile(r"""\[(['"])(.*?)\1\]|\[(\d+)\]|\.([^.\[,)]+)|, '(.*?)'\)""")


class Source(NamedTuple):
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


@dataclass(frozen=True)
class DynamoFrame:
    """The Python frame that torch.compile is compiling.

    After a graph break, Dynamo's paths start at that frame and not at the model.
    """

    tag: str  # Dynamo's own id of the graph, such as "1/0"
    module: str  # the path of the module that is running
    paths: Mapping[int, list[str]]  # id(module) -> its paths in the model


DYNAMO_FRAME: Slot[DynamoFrame] = Slot("dynamo_frame", shared=True)


def module_path(node: torch.fx.Node) -> str | None:
    """The path of the innermost module that ran `node`; "" for the model itself."""
    frame = DYNAMO_FRAME.get()
    stack = node.meta.get("nn_module_stack")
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


def source_of(node: torch.fx.Node) -> Source | None:
    """The innermost line of the user's code that ran `node`.

    A model made of torch's own modules alone has no such line, and gets torch's.
    """
    trace = node.meta.get("stack_trace")
    return _innermost(trace) if isinstance(trace, str) else None


@functools.lru_cache(maxsize=4096)
def _innermost(trace: str) -> Source | None:
    # FX's generated code, and the glue with which it calls a torch.cond branch
    generated = ("<eval_with_key>", "<string>") if "<eval_with_key>" in trace else ()
    frames = [
        Source(file, int(line), text.strip())
        for file, line, text in _FRAME_LINE.findall(trace)
        if not file.startswith(generated)
    ]
    own = [frame for frame in frames if not is_library_file(frame.file)]
    own = own or [f for f in frames if "/torch/nn/" in f.file.replace("\\", "/")]
    return own[-1] if own else None


@functools.lru_cache(maxsize=1024)
def is_library_file(file: str) -> bool:
    """Whether `file` is part of torch, Torch-TensorRT or Python itself."""
    # An exported program may come from another machine, with other paths.
    if re.search(r"-packages[/\\]torch(_tensorrt)?[/\\]|^torch/|^<frozen ", file):
        return True
    in_python = os.path.dirname(file) == os.path.dirname(os.__file__)
    return in_python or file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    specs = map(importlib.util.find_spec, ("torch", "torch_tensorrt"))
    return tuple(os.path.dirname(s.origin) + os.sep for s in specs if s and s.origin)


def traced_from(node: torch.fx.Node) -> Iterator[tuple[int, str]]:
    """(id of the graph, name) of each node that `node` was traced from, nearest first."""
    sources = list(node.meta.get("from_node", ()))
    for source in sources:
        yield source.graph_id, source.name
        sources.extend(source.from_node)


def op_name(target: Any) -> str:
    """A node's target as `torch_executed_ops` spells it."""
    if isinstance(target, str):
        return target
    try:
        return str(torch.fx.node._get_qualified_name(target))
    except Exception:  # a callable with no name
        return type(target).__name__
