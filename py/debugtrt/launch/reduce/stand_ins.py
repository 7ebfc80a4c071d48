"""Replace the model's own numbers and strings in an op's arguments with neutral ones."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_map

from ...checks.verify.signature import hint
from ...graphs.hook_api import brief, value_of
from ...record.arguments import arguments_of

Arguments = dict[int | str, Any]  # by position or keyword


def rounded(value: Any) -> Any:
    """A value of the same type, which tells no more than the sign and the power of ten."""
    if isinstance(value, (str, bytes)):
        return "text" if isinstance(value, str) else b"text"
    if isinstance(value, complex):
        return complex(rounded(value.real), rounded(value.imag))
    if type(value) not in (int, float) or not math.isfinite(value):
        return value
    size = abs(value)
    if size in (0, 1, sys.maxsize):  # the last is how torch says "to the end"
        return value
    sign, power = 1 if value > 0 else -1, 10 ** math.floor(math.log10(size))
    # A fraction stays a fraction, since the fault may be that a converter truncates it.
    if size > 1:
        power = max(power, 2) + (0.5 if size % 1 else 0)
    return type(value)(sign * power)


def own_arguments(node: Node) -> Arguments:
    return {key: value for key, value, _ in arguments_of(node)}


def without_messages(node: Node) -> Arguments:
    """The node's arguments, with neutral strings if the op returns nothing.

    Such an op asserts or prints, and does so whatever its text.
    """
    if node.users or value_of(node) is not None:
        return own_arguments(node)
    return {
        key: rounded(value) if isinstance(value, str) else value
        for key, value in own_arguments(node).items()
    }


def roundest(node: Node) -> Arguments:
    return {
        key: value if is_layout else map_aggregate(value, rounded)
        for key, value, is_layout in arguments_of(node)
    }


def stand_ins(node: Node) -> Arguments:
    """Arguments that give a result of the same shape, so that the op's users still fit."""
    own, best = own_arguments(node), roundest(node)
    form = None if best == own else _form(node, own)
    if form is None:
        return best
    options = (best, *_from_zero(node))
    return next((found for found in options if _form(node, found) == form), own)


def _from_zero(node: Node) -> Iterator[Arguments]:
    """Yield the arguments with `start` and `end` shifted to 0, which reveals only the length."""
    schema, own = getattr(node.target, "_schema", None), own_arguments(node)
    names = [argument.name for argument in schema.arguments] if schema else []
    if "start" in names and "end" in names:
        keys = names.index("start"), names.index("end")
        start, end = map(own.get, keys)
        if isinstance(start, int) and isinstance(end, int) and start:
            yield own | dict(zip(keys, (0, end - start), strict=True))


def _form(node: Node, arguments: Arguments) -> str | None:
    """The result's shape and dtype, from a run on meta tensors. None if that fails."""

    def example(value: Any) -> Any:
        if isinstance(value, Node):
            return tree_map(example, value_of(value))
        if isinstance(value, torch.Tensor):
            shape = [hint(size) for size in value.shape]
            return torch.empty(shape, dtype=value.dtype, device="meta")
        return torch.device("meta") if isinstance(value, torch.device) else hint(value)

    if value_of(node) is None or not callable(node.target):
        return None
    try:
        given = {key: map_aggregate(value, example) for key, value in arguments.items()}
        args = [value for key, value in given.items() if isinstance(key, int)]
        kwargs = {key: value for key, value in given.items() if isinstance(key, str)}
        return brief(node.target(*args, **kwargs))
    except Exception:  # an op may raise anything, as for a size that depends on data
        return None
