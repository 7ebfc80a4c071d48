"""Whether a difference beyond the tolerance is still only rounding."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ...graphs.analysis import is_discrete
from ...graphs.execution import NodeValue
from ...graphs.operations import call_op, widened
from .comparison import Tolerance, chunks, difference

_NOISE_FACTOR = 4


def is_rounding(expected: Any, actual: Any, exact: Any) -> bool:
    """Whether `actual` is about as near to the `exact` result as PyTorch's own is.

    Where large numbers cancel, both are far off, and no fixed tolerance would do.
    """
    tensors = expected, actual, exact
    if not all(isinstance(t, torch.Tensor) and t.is_floating_point() for t in tensors):
        return False
    if len({tensor.shape for tensor in tensors}) > 1:
        return False
    squares = torch.zeros(2, dtype=torch.float64)
    largest = torch.zeros(2, dtype=torch.float64)
    for _, (want, got, truth) in chunks(*tensors):
        finite = want.isfinite() & truth.isfinite()
        if difference(want[~finite], got[~finite], Tolerance()):
            return False
        errors = (torch.stack([want, got]) - truth).abs().where(finite, 0)
        squares += errors.square().sum(1)
        largest = torch.maximum(largest, errors.amax(1))
    return all(
        ours <= _NOISE_FACTOR * theirs for theirs, ours in (squares.sqrt(), largest)
    )


def is_rounded_node(ran: NodeValue, position: int | None, actual: Any) -> bool:
    """Whether `actual` is a fair rounding of the node's result, the one at `position`."""
    expected = ran.value if position is None else ran.value[position]
    pairs = _yardsticks(ran, position, expected)
    return any(is_rounding(near, actual, exact) for near, exact in pairs)


def _yardsticks(
    ran: NodeValue, position: int | None, expected: Any
) -> Iterator[tuple[Any, Any]]:
    """Pairs of a result that is as good as can be asked for, and the exact one.

    The first is PyTorch's own. The second is exact for inputs that are off by their last
    bit, which is what a converter's result amounts to if it folds its constants in half.
    """

    def exactly(arguments: Any) -> Any:
        value = call_op(ran.node, *widened(arguments))
        return value if position is None else value[position]

    def nudged(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor
        signs = (
            torch.randint(2, tensor.shape, generator=generator, device="cpu") * 2 - 1
        )
        return tensor.double() * (
            1 + signs.to(tensor.device).double() * torch.finfo(tensor.dtype).eps
        )

    generator = torch.Generator().manual_seed(0)
    with suppress(RuntimeError):  # the op has no float64 kernel
        exact = exactly(ran.arguments())
        yield expected, exact
        if not is_discrete(ran.node, ran.value):
            yield exactly(tree_map_only(torch.Tensor, nudged, ran.arguments())), exact
