"""A node's arguments and value as text, cheaply enough to do at every stage."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from torch.fx import Node
from torch.fx.immutable_collections import immutable_list

from .node_versions import SLOT
from .values import brief, describe, value_of

_LITERALS = frozenset({int, float, bool, type(None)})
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


def value_text(node: Node) -> str | None:
    # The compiler fills in a submodule call's value between stages, from its outputs.
    value = None if node.op == "call_module" else value_of(node)
    return None if value is None else brief(value)
