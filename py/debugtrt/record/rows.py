"""Turn FX nodes into the rows of a recording: plain numbers and interned text."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.immutable_collections import immutable_list

from .._hook_api import brief, describe, origin, value_of
from ..query.model import SLOT

_LITERALS = frozenset({int, float, bool, type(None)})


class Table(dict[Any, int | None]):
    """Numbers its keys in order of first use, and hands over those not yet written."""

    def __init__(self) -> None:
        super().__init__({None: None})
        self._new: list[Any] = []

    def __missing__(self, key: Any) -> int:
        self._new.append(key)
        number = self[key] = len(self) - 1
        return number

    def take_new(self) -> list[Any]:
        new, self._new = self._new, []
        return new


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
            known = self._targets[id(target)] = (target, origin.op_name(target))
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


def own_origin(node: Node) -> tuple[str | None, Any]:
    """(module, source) from the node's metadata, where that is really its own."""
    if node.op in ("call_function", "call_method"):
        return origin.module_path(node), origin.source_of(node)
    if node.op == "get_attr" and "." in str(node.target):
        return str(node.target).rpartition(".")[0], None
    # Tracers give placeholders, guards and outputs the metadata of a neighbour.
    return None, None


def as_ranges(numbers: list[int]) -> list[int]:
    """[first, count, first, count ...] for the runs of consecutive numbers."""
    ranges: list[int] = []
    expected = None
    for number in numbers:
        if number == expected:
            ranges[-1] += 1
        else:
            ranges += (number, 1)
        expected = number + 1
    return ranges
