"""Invent values for the inputs that have no example: varied ones, and valid for their use.

An `Input` spec comes with zeros for an integer input, which hide most faults, divide by zero
and index from the end. Here each input is drawn from what its uses allow. The model then runs
on the draw, and tamer values are tried until PyTorch accepts them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from ...graphs.analysis import tensors_in
from ...graphs.execution import NodeValue, StopRun, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import value_of

aten = torch.ops.aten
Domain = tuple[float, float]  # the least value, and the first that is too large
# The range of integers that no use limits, from the most varied to the tamest.
_INTEGERS: tuple[Domain, ...] = ((1, 100), (1, 4), (0, 2), (1, 2))
_CASTS = (aten.to, aten._to_copy, aten.clone, aten.type_as, aten.contiguous)
_ALONG_AN_AXIS = {
    "index_select",
    "gather",
    "scatter",
    "scatter_add",
    "index_copy",
    "index_add",
}
# The most symbolic integers to invent, since every combination of their values is tried.
_MOST_NUMBERS = 3


def domain_of(spec: Any) -> Domain | None:
    """The `tensor_domain` that the user gave, or None if it is the default.

    The default is recognised by identity with the class's own upper bound.
    """
    low, high = spec.tensor_domain
    return None if high is type(spec).high_tensor_domain_excl else (low, high)


def invent(
    graph: FrozenGraph, inputs: Sequence[Any], wanted: Mapping[int, Domain | None]
) -> list[Any] | None:
    """`inputs` with new values at the `wanted` positions, or None if no values tried will run.

    A wanted input is a tensor with the right shape and dtype, or a symbolic integer.
    """
    nodes, generator = graph.placeholders, torch.Generator().manual_seed(0)
    numbers = [at for at in wanted if not isinstance(inputs[at], Tensor)]
    if len(numbers) > _MOST_NUMBERS:
        return None
    given = (x for at, x in enumerate(inputs) if at not in wanted)
    sizes = dict.fromkeys([0, *_dynamic_sizes(nodes, inputs), 1, *_numbers_in(given)])
    for attempt in range(len(_INTEGERS)):
        drawn = list(inputs)
        for at in wanted.keys() - numbers:
            drawn[at] = _draw(nodes[at], inputs[at], wanted[at], attempt, generator)
        for values in itertools.product(sizes, repeat=len(numbers)):
            for at, value in zip(numbers, values, strict=True):
                drawn[at] = value
            if _is_valid(graph, drawn):
                return drawn
    return None


def _dynamic_sizes(nodes: Sequence[Node], inputs: Sequence[Any]) -> Iterator[int]:
    for node, value in zip(nodes, inputs, strict=True):
        if isinstance(value, Tensor):
            pairs = zip(getattr(value_of(node), "shape", ()), value.shape, strict=False)
            yield from (
                size for traced, size in pairs if isinstance(traced, torch.SymInt)
            )


def _numbers_in(values: Iterator[Any]) -> Iterator[int]:
    return (value for value in values if type(value) is int)


def _draw(
    node: Node,
    like: Tensor,
    domain: Domain | None,
    attempt: int,
    generator: torch.Generator,
) -> Tensor:
    shape, count = like.shape, like.numel()
    if like.is_floating_point() or like.is_complex():
        if domain is None and attempt == 0:
            return torch.randn(shape, generator=generator).to(like.dtype)
        low, high = domain or (0, 1)  # some models take no negative number
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(
            like.dtype
        )

    is_mask = like.dtype is torch.bool or "mask" in node.name.lower()
    special = _special_values(node) if domain is None and attempt == 0 else []
    if domain is None:
        limit = min(_index_limits(node), default=None)
        domain = (0, 2) if is_mask else _INTEGERS[attempt]
        if limit is not None and not is_mask:
            domain = (0, limit if attempt == 0 else min(limit, domain[1]))
    low, high = math.ceil(domain[0]), math.ceil(domain[1])
    if (
        count <= high - low <= 1 << 20
    ):  # two writes to one index would have no set order
        drawn = low + torch.randperm(high - low, generator=generator)[:count].reshape(
            shape
        )
    else:
        drawn = torch.randint(low, max(high, low + 1), shape, generator=generator)
    rows = torch.atleast_1d(drawn)
    for at, number in enumerate(special, 1):  # never at the start of a row
        rows[..., at :: len(special) + 2] = number
    if (low, high) == (0, 2) and count:  # each row of a mask keeps something
        rows[..., 0] = 1
    return drawn.to(like.dtype)


def _uses(node: Node) -> Iterator[tuple[str, Any, Node]]:
    """Each op that reads the node's values, as they are or rearranged.

    Yields the op's name, its arguments, and the argument that holds the values.
    """
    for user in node.users:
        op: Any = user.target
        if isinstance(op, torch._ops.OpOverload):
            becomes_bool = getattr(value_of(user), "dtype", None) is torch.bool
            if user.args[0] is node and op.overloadpacket in _CASTS and becomes_bool:
                yield "ne", (node, 0), node
            elif user.args[0] is node and (op.overloadpacket in _CASTS or op.is_view):
                yield from _uses(user)
            else:
                yield op._opname.rstrip("_"), user.args, node


def _index_limits(node: Node) -> Iterator[int]:
    """The length of each axis that the node's values index."""
    for name, args, used in _uses(node):
        if name == "embedding" and args[1] is used:
            axis = 0
        elif name in _ALONG_AN_AXIS and args[2] is used:
            axis = args[1]
        elif name in ("index", "index_put") and used in args[1]:
            axis = args[1].index(used)
        else:
            continue
        size = value_of(args[0]).shape[axis]
        yield from filter(
            None, [size.node.hint if isinstance(size, torch.SymInt) else size]
        )


def _special_values(node: Node) -> list[int]:
    """The numbers that the model tests the node's values for, such as a padding token."""
    tests = (
        args[1] for name, args, _ in _uses(node) if name in ("eq", "ne", "gt", "le")
    )
    return sorted({number for number in tests if type(number) is int})


def _is_valid(graph: FrozenGraph, inputs: Sequence[Any]) -> bool:
    """Whether the graph runs, with no NaN anywhere and with the sizes that it states."""
    problems: list[Node] = []

    def look(ran: NodeValue) -> None:
        pairs = zip(tensors_in(ran.value), tensors_in(value_of(ran.node)), strict=False)
        for value, traced in (
            pairs if ran.live and isinstance(ran.value, Tensor) else ()
        ):
            sizes = zip(value.shape, traced.shape, strict=False)
            is_resized = any(type(want) is int and got != want for got, want in sizes)
            if is_resized or (value.is_floating_point() and value.isnan().any()):
                problems.append(ran.node)
                raise StopRun

    # On the CPU, since an index out of range would be fatal on a GPU.
    run = execute(graph, inputs, on_value=look, cpu=True)
    return run.error is None and not problems
