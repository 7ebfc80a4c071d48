"""Describe the values that flow through a graph, as `shape@dtype`.

Symbolic sizes are only ever passed to `str`: `int()` or `bool()` would add a shape guard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, cast

import torch
from torch.fx.passes.shape_prop import TensorMetadata

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MAX_DEPTH = 16
_MAX_TEXT = 200


def value_of(node: torch.fx.Node) -> Any:
    """What tracing found `node` to give, or None."""
    value = node.meta.get("val")
    if value is None:
        value = node.meta.get("example_value")
    return node.meta.get("tensor_meta") if value is None else value


def format_shape(sizes: Iterable[str]) -> str:
    parts = list(sizes)
    return f"({parts[0]},)" if len(parts) == 1 else f"({', '.join(parts)})"


def with_range(symbol: Any) -> str:
    """`s77[2..16]`, or the bare size or expression where there is no range to give."""
    if not isinstance(symbol, torch.SymInt) or symbol.node.expr.is_number:
        return str(symbol)
    bounds = cast(Any, symbol.node.shape_env).bound_sympy(symbol.node.expr)
    low, high = (str(b).replace("int_oo", "inf") for b in (bounds.lower, bounds.upper))
    text = str(symbol) if symbol.node.expr.is_symbol else f"({symbol})"
    return f"{text}[{low}..{high}]"


def describe(
    value: Any,
    size: Callable[[Any], str] = str,
    node: Callable[[torch.fx.Node], str] = str,
    depth: int = 0,
) -> str:
    """Any value or argument as one line of text. Never raises, and shows no tensor data.

    `size` formats each dimension, and `node` each FX node inside `value`.
    """

    def inner(item: Any) -> str:
        return describe(item, size, node, depth + 1)

    try:
        if isinstance(value, torch.fx.Node):
            return node(value)
        if isinstance(value, (torch.Tensor, TensorMetadata)) or _is_array(value):
            return f"{format_shape(map(size, value.shape))}@{value.dtype}"
        if isinstance(value, SYMBOLIC):
            return f"{size(value)}@{type(value).__name__}"
        if depth > _MAX_DEPTH:
            return "..."
        if isinstance(value, list):
            return f"[{', '.join(map(inner, value))}]"
        if isinstance(value, tuple):
            return format_shape(map(inner, value))
        if isinstance(value, dict):
            items = (f"{inner(key)}: {inner(item)}" for key, item in value.items())
            return f"{{{', '.join(items)}}}"
        if isinstance(value, slice):
            return f"slice{inner((value.start, value.stop, value.step))}"
        if isinstance(value, (torch._ops.OperatorBase, torch._ops.OpOverloadPacket)):
            return str(value)
        if value is None or value is ... or isinstance(value, _PLAIN):
            text = repr(value)
            return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
    except Exception:
        pass
    # Another object's repr may hold an address, or data.
    return f"<{type(value).__name__}>"


_PLAIN = (
    *(bool, int, float, complex, str, bytes, range),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)


def _is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and hasattr(value, "shape")
