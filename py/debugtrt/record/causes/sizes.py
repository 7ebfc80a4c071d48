"""Sizes that depend on data, and the ranges that Torch-TensorRT makes up for them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ...graphs.analysis import tensors_in
from ...graphs.hook_api import value_of


class BadRange(NamedTuple):
    symbol: str
    what: str  # what is wrong with the range, as the start of a reason
    next_step: str
    carriers: list[Node]  # the engine's ops that take or give that size


def symbols_of(node: Node) -> set[str]:
    """The sizes from data that the node's value has."""
    value = value_of(node)
    sizes = (value, *(size for tensor in tensors_in(value) for size in tensor.shape))
    symbolic = (size for size in sizes if isinstance(size, torch.SymInt))
    return {str(symbol) for size in symbolic for symbol in free_unbacked_symbols(size)}


def size_makers(graph: Graph) -> dict[str, Node]:
    """For each size that depends on data, the first op that has it."""
    found: dict[str, Node] = {}
    if any(node.meta.get("unbacked_bindings") for node in graph.nodes):
        for node in reversed(graph.nodes):
            found.update(dict.fromkeys(symbols_of(node), node))
    return found


def bad_range(
    engine: Graph, specs: Sequence[Any], guilty: Node | None, text: str
) -> BadRange | None:
    """An unworkable range, of an input that the error's `text` names or that `guilty` uses."""
    near = (guilty, *guilty.all_input_nodes) if guilty else ()
    involved = {symbol for node in near for symbol in symbols_of(node)}
    for node, size, (least, usual, most) in _ranges_from_data(engine, specs):
        symbol = min(map(str, free_unbacked_symbols(size)))
        is_named = re.search(rf"input tensors? .*\b{re.escape(node.name)}\b", text)
        if not (is_named or symbol in involved) or (
            most > 0 and least <= usual <= most
        ):
            continue
        what = f"it gives the size {size}, which depends on data. "
        if most:
            what += (
                f"That may be {least} to {most}, and it was given the optimum {usual}."
            )
            step = (
                f"after this line, let torch._check allow {most // 2} to {most}: the optimum is "
                "the least size plus half the greatest, and must not pass the greatest"
            )
        else:
            what += f"It has no bound, so Torch-TensorRT gave it the range {least} to {most}."
            step = (
                "after this line, bound that size with torch._check(size >= 2) and "
                "torch._check(size <= N), for the largest N that you expect"
            )
        carriers = [
            op
            for op in engine.nodes
            if any(symbol in symbols_of(each) for each in (op, *op.all_input_nodes))
        ]
        return BadRange(symbol, what, step, carriers)
    return None


def _ranges_from_data(
    engine: Graph, specs: Sequence[Any]
) -> Iterator[tuple[Node, torch.SymInt, list[int]]]:
    for node, spec in zip(engine.find_nodes(op="placeholder"), specs, strict=False):
        value, profile = value_of(node), getattr(spec, "shape", None)
        if isinstance(profile, dict):
            ends = [profile[f"{which}_shape"] for which in ("min", "opt", "max")]
            for size, *sizes in zip(
                getattr(value, "shape", [value]), *ends, strict=False
            ):
                if isinstance(size, torch.SymInt) and free_unbacked_symbols(size):
                    yield node, size, list(map(int, sizes))
