"""Whether a difference beyond the tolerance is still only rounding.

The reference is the result in float64. A value is wrong if it is much further from that result than
PyTorch's own value is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ...graphs.analysis import is_custom, is_discrete, only_reads
from ...graphs.execution import NodeValue, StopRun, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.operations import call_op, on_cpu, widened
from .comparison import Difference, Tolerance, chunks, difference

_NOISE_FACTOR = 4
# Over a whole graph in half precision, a few roundings can dominate the error. The errors of two
# correct runs then differ widely, and one pair in 70 exceeds _NOISE_FACTOR.
_HALF_GRAPH_FACTOR = 16


def exact_outputs(graph: FrozenGraph, inputs: Sequence[Any]) -> Callable[[], list[Any]]:
    """A function that gives the outputs in float64, from one run at most.

    That run is on the CPU, since CUDA's attention kernels refuse float64. It gives None for
    an output that differs there by more than rounding, as a random one does.
    """

    def stop_if_unrepeatable(ran: NodeValue) -> None:
        if is_unrepeatable(ran):
            raise StopRun

    @functools.cache
    def outputs() -> list[Any]:
        run = execute(graph, inputs, on_value=stop_if_unrepeatable, cpu=True, wide=True)
        return [None if at in run.random else x for at, x in enumerate(run.outputs)]

    return outputs


def is_unrepeatable(ran: NodeValue) -> bool:
    """Whether a custom op gives two results for one input, even with the seeds fixed."""
    if ran.drew or not (is_custom(ran.node) and only_reads(ran.node)):
        return False
    with suppress(RuntimeError):  # its inputs are of a dtype that it does not take
        first, second = (call_op(ran.node, *ran.arguments()) for _ in range(2))
        return difference(first, second, Tolerance(rtol=0.0, atol=0.0)) is not None
    return False


def beyond_rounding(
    expected: Any,
    actual: Any,
    tolerance: Tolerance,
    exact: Callable[[], list[Any]] = list,
    index: int = 0,
    strict: bool = False,
) -> Difference | None:
    """How `actual` is wrong, or None. `exact` is called only if rounding may be the cause.

    `strict` allows less rounding. A difference found that way is only a reason to check the graph's
    nodes one by one.
    """
    found = difference(expected, actual, tolerance)
    if found is None or found.absolute is None or tolerance.is_set_by_user:
        return found
    if index >= len(exact()):
        return found
    is_half = tolerance.precision.itemsize == 2 and not strict
    factor = _HALF_GRAPH_FACTOR if is_half else _NOISE_FACTOR
    return None if is_rounding(expected, actual, exact()[index], factor) else found


def is_rounding(
    expected: Any, actual: Any, exact: Any, factor: int = _NOISE_FACTOR
) -> bool:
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
    return all(ours <= factor * theirs for theirs, ours in (squares.sqrt(), largest))


def is_rounded_node(ran: NodeValue, position: int | None, actual: Any) -> bool:
    """Whether `actual` is a fair rounding of the node's result, the one at `position`."""
    expected = ran.value if position is None else ran.value[position]
    pairs = _yardsticks(ran, position, expected)
    return any(is_rounding(near, actual, exact) for near, exact in pairs)


def _yardsticks(
    ran: NodeValue, position: int | None, expected: Any
) -> Iterator[tuple[Any, Any]]:
    """Yield pairs of an acceptable result and the exact result.

    The first acceptable result is PyTorch's own. The second is computed exactly from inputs that
    are off by their last bit, which models a converter that folds its constants in half precision.
    """

    def exactly(arguments: Any) -> Any:
        value = call_op(ran.node, *widened(on_cpu(arguments)))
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
