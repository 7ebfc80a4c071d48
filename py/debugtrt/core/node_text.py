"""A node's target, arguments and value as text, cheaply enough to do at every stage."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.immutable_collections import immutable_list

from .node_versions import SLOT
from .origin import op_name
from .values import brief, describe, value_of

_LITERALS = frozenset({int, float, bool, type(None)})


def arguments(node: Node) -> tuple[str, list[Node]]:
    """The arguments as text with a SLOT for each node, and those nodes in order."""
    inputs: list[Node] = []
    parts = _texts(node._args, inputs)
    for key, value in node._kwargs.items():
        parts.append(f"{key}={_texts((value,), inputs)[0]}")
    return ", ".join(parts), inputs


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


class Describer:
    """Remembers the text of targets and of static shapes, which repeat a great deal."""

    def __init__(self) -> None:
        self._targets: dict[int, tuple[Any, str]] = {}
        self._shapes: dict[tuple[torch.Size, torch.dtype], str] = {}

    def target(self, target: Any) -> str:
        if isinstance(target, str):
            return target
        known = self._targets.get(id(target))
        if known is None:
            known = self._targets[id(target)] = (target, op_name(target))
        return known[1]

    def value(self, node: Node) -> str | None:
        # The compiler fills in a submodule call's value between stages, from its outputs.
        value = None if node.op == "call_module" else value_of(node)
        if type(value) is FakeTensor and not value._has_symbolic_sizes_strides:
            key = (value.shape, value.dtype)
            if key not in self._shapes:
                self._shapes[key] = brief(value)
            return self._shapes[key]
        return None if value is None else brief(value)
