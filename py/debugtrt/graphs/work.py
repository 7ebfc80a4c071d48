"""How much a graph has to do: its multiply-adds, by torch's own formulas, and its inputs' sizes."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.flop_counter import FlopCounterMode, flop_registry

from .analysis import is_custom, tensors_in
from .hook_api import value_of
from .hook_api.input_specs import INPUT_BOUNDS, input_specs
from .operations import without_default_device

# The ops that may have a formula, or be made of ops that have one.
_PRODUCTS = re.compile(
    r"mm\b|matmul|\blinear|conv(olution|\dd|_trans)|attention|einsum"
)


class _Shape(NamedTuple):
    sizes: tuple[int, ...]


class _Unknown(Exception):
    """A size depends on data."""


def multiply_adds(graph: Graph) -> Iterator[tuple[Node, int | None]]:
    """Yield each convolution, matmul and attention with its count at the example's sizes.

    The count is None if it is unknown.
    """
    for node in graph.nodes:
        if node.op == "call_function" and _may_multiply(node.target):
            try:
                count = _of_node(node)
            except Exception:  # a graph that is about to fail may be broken in any way
                count = None
            if count != 0:
                yield node, count


def input_ranges(graph: Graph) -> list[list[int]]:
    """The distinct [least, most] that engines get for the dynamic sizes of the graph's inputs."""
    tensors = tensors_in(list(map(value_of, graph.find_nodes(op="placeholder"))))
    sizes = {str(s): s for t in tensors for s in t.shape if not str(s).isdecimal()}
    ranges = set()
    for size in sizes.values():
        with suppress(Exception):  # such as a size that depends on data
            shape = input_specs({"size": size}, INPUT_BOUNDS.get())[0].shape
            ranges.add((int(shape["min_shape"][0]), int(shape["max_shape"][0])))
    return sorted(map(list, ranges))


@functools.lru_cache(maxsize=4096)
def _may_multiply(target: Any) -> bool:
    name = str(target) if hasattr(target, "overloadpacket") else target.__name__
    return getattr(target, "overloadpacket", None) in flop_registry or bool(
        _PRODUCTS.search(name)
    )


def _of_node(node: Node) -> int:
    named = {key: value for key, value in node.kwargs.items() if key != "use_fp32_acc"}
    leaves, spec = tree_flatten(map_arg((node.args, named), value_of))
    if not is_custom(node):
        return _counted(node.target, tuple(map(_outline, leaves)), spec)
    # A custom op is never called. Only a formula that its author has registered counts.
    formula = flop_registry.get(node.target.overloadpacket)  # type: ignore[union-attr]
    if formula is None:
        raise _Unknown
    args, kwargs = tree_unflatten([_on_meta(_outline(leaf)) for leaf in leaves], spec)
    return (
        int(formula(*args, **kwargs, out_val=_on_meta(_outline(value_of(node))))) // 2
    )


@functools.lru_cache(maxsize=4096)
def _counted(target: Any, leaves: tuple[Any, ...], spec: Any) -> int:
    with _disable_current_modes(), without_default_device(), torch.no_grad():
        args, kwargs = tree_unflatten(list(map(_on_meta, leaves)), spec)
        with FlopCounterMode(display=False) as counter:
            target(*args, **kwargs)
    return int(counter.get_total_flops()) // 2


def _outline(value: Any) -> Any:
    """A hashable form of `value`, with hints for its symbols, since `int()` would add a guard."""
    if isinstance(value, torch.Tensor):
        return _Shape(tuple(map(_outline, value.shape)))
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        if value.node.hint is None:
            raise _Unknown
        return value.node.hint
    return value


def _on_meta(value: Any) -> Any:
    return (
        torch.empty(value.sizes, device="meta") if isinstance(value, _Shape) else value
    )
