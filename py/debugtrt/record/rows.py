"""Turn FX nodes into the rows of a recording: plain numbers and interned text."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.immutable_collections import immutable_list

from .._hook_api import origin
from ..core.values import brief, describe, value_of
from ..query.model import SLOT

T = TypeVar("T", bound=Hashable)
_LITERALS = frozenset({int, float, bool, type(None)})


class Table(Generic[T]):
    """Numbers its values in order of first use, and hands over those not yet written."""

    def __init__(self) -> None:
        self._numbers: dict[T, int] = {}
        self._new: list[T] = []

    def __call__(self, value: T | None) -> int | None:
        if value is None:
            return None
        number = self._numbers.get(value)
        if number is None:
            number = self._numbers[value] = len(self._numbers)
            self._new.append(value)
        return number

    def take_new(self) -> list[T]:
        new, self._new = self._new, []
        return new


def arguments(node: Node) -> tuple[str, list[Node]]:
    """The arguments as text with a SLOT for each node, and those nodes in order."""
    inputs: list[Node] = []
    if not node._args and not node._kwargs:
        return "", inputs

    def slot(argument: Node) -> str:
        inputs.append(argument)
        return SLOT

    def text(value: Any) -> str:  # `describe`, with short cuts for what is common
        kind = type(value)
        if kind is Node:
            return slot(value)
        if kind in _LITERALS:
            return repr(value)
        if kind is immutable_list:
            return f"[{', '.join(map(text, value))}]"
        return describe(value, node=slot)

    parts = list(map(text, node._args))
    parts += [f"{key}={text(value)}" for key, value in node._kwargs.items()]
    return ", ".join(parts), inputs


class Describer:
    """Remembers the text of targets and of static shapes, which repeat a great deal."""

    def __init__(self) -> None:
        self._targets: dict[int, tuple[Any, str]] = {}
        self._shapes: dict[tuple[torch.Size, torch.dtype], str] = {}

    def target(self, node: Node) -> str:
        target = node.target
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
