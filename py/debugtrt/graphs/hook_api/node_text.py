"""A node's arguments and value as text, cheaply enough to do at every stage."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.immutable_collections import immutable_list

from ...core.values import describe, format_shape, value_of
from ...format.node_versions import SLOT
from .origin import op_name

_LITERALS = frozenset({int, float, bool, type(None)})
_NUMBERS = frozenset({int, float, bool, complex})
# Such as torch.as_tensor, torch.LongTensor, x.new_tensor, x.new and numpy.asarray.
_MAKES_A_TENSOR = re.compile(r"(tensor|array|^new)$", re.IGNORECASE)
_NODES_ONLY = frozenset({Node})


def arguments(node: Node) -> tuple[str, list[Node]]:
    """The arguments as text with a SLOT for each node, and those nodes in order."""
    args = node._args
    if not node._kwargs and _NODES_ONLY.issuperset(map(type, args)):
        return ", ".join(SLOT * len(args)), list(args)  # type: ignore[arg-type]
    inputs: list[Node] = []
    parts = _texts(args, inputs)
    for key, value in node._kwargs.items():
        parts.append(f"{key}={_texts((value,), inputs)[0]}")
    return without_tensor_literals(node, ", ".join(parts)), inputs


def without_tensor_literals(node: Node, text: str) -> str:
    """`text` shows the arguments of `node`. Put the shape in place of a tensor's values.

    Dynamo keeps `torch.tensor([0.5, 2.0])` and `x[[3, 1]]` as they are, even where the list
    is the model's data. After decomposition, as after export, that is a constant tensor.
    """
    if isinstance(node.target, OpOverload) or not node.op.startswith("call_"):
        return text
    given: Sequence[Any] = (*node._args, *node._kwargs.values())
    if node.target in (operator.getitem, operator.setitem):
        index = given[1] if isinstance(given[1], tuple) else given[1:2]
        given = [part for part in index if isinstance(part, list)]
    elif not _MAKES_A_TENSOR.search(op_name(node.target)):
        return text
    for value in given:
        if shape := _shape_of_numbers(value):
            text = text.replace(repr(value), f"<{format_shape(map(str, shape))}@?>", 1)
    return text


def _shape_of_numbers(value: Any) -> tuple[int, ...] | None:
    """None unless `value` is a number, or nested lists of numbers."""
    if type(value) in _NUMBERS:
        return ()
    if not isinstance(value, (list, tuple)) or not value:
        return None
    inner = set(map(_shape_of_numbers, value))
    shape = inner.pop()
    return None if shape is None or inner else (len(value), *shape)


def _texts(values: Iterable[Any], inputs: list[Node]) -> list[str]:
    """`describe` for each value, with short cuts for what is common."""
    parts = []
    for value in values:
        kind = type(value)
        if kind is Node:
            inputs.append(value)
            parts.append(SLOT)
        elif kind in _LITERALS:
            parts.append(repr(value))
        elif kind is immutable_list:
            parts.append(f"[{', '.join(_texts(value, inputs))}]")
        else:
            parts.append(describe(value, node=functools.partial(_slot, inputs)))
    return parts


def _slot(inputs: list[Node], node: Node) -> str:
    inputs.append(node)
    return SLOT


def value_text(node: Node) -> str | None:
    # The compiler fills in a submodule call's value between stages, from its outputs.
    value = None if node.op == "call_module" else value_of(node)
    return None if value is None else brief(value)


def brief(value: Any, size: Callable[[Any], str] = str) -> str:
    """`describe` for tables: `(2, 8)@float32`. `size` is for symbolic sizes."""
    if type(value) is FakeTensor and not value._has_symbolic_sizes_strides:
        return _static_brief(value.shape, value.dtype)
    return describe(value, size).replace("@torch.", "@")


@functools.lru_cache(maxsize=1024)
def _static_brief(shape: torch.Size, dtype: torch.dtype) -> str:
    return f"{format_shape(map(str, shape))}@{str(dtype).removeprefix('torch.')}"
