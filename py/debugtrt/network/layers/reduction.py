"""Layers that combine elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import UndefinedResult
from ..records import DTYPES
from .table import along, axes_in, choose, integers, means, require_broadcast


def _extreme(x: Tensor, largest: bool) -> Tensor:
    if x.shape[-1]:
        return x.amax(-1) if largest else x.amin(-1)
    if x.is_floating_point():
        return x.new_full(x.shape[:-1], -math.inf if largest else math.inf)
    limits = torch.iinfo(x.dtype)
    return x.new_full(x.shape[:-1], limits.min if largest else limits.max)


def _average(x: Tensor) -> Tensor:
    if x.is_floating_point():
        return x.mean(-1)
    return x.sum(-1).div(max(x.shape[-1], 1), rounding_mode="trunc")


# Each reduces the last axis.
REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "SUM": lambda x: x.sum(-1),
    "PROD": lambda x: x.prod(-1),
    "MAX": lambda x: _extreme(x, largest=True),
    "MIN": lambda x: _extreme(x, largest=False),
    "AVG": _average,
}


@means("REDUCE", "IReduceLayer", arithmetic=True)
def reduce(x: Tensor, *, op: str, axes: int, keep_dims: bool) -> Tensor:
    gone = axes_in(axes)
    kept = [axis for axis in range(x.dim()) if axis not in gone]
    rows = x.permute(*kept, *gone).flatten(len(kept)) if gone else x.unsqueeze(-1)
    result = choose(op, REDUCTIONS)(rows).to(x.dtype)
    if keep_dims:
        return result.reshape([n if a in kept else 1 for a, n in enumerate(x.shape)])
    return result


@means("CUMULATIVE", "ICumulativeLayer", arithmetic=True)
def cumulative(
    x: Tensor, axis: Tensor, *, op: str, exclusive: bool, reverse: bool
) -> Tensor:
    rows = x.movedim(int(axis), -1)
    rows = rows.flip(-1) if reverse else rows
    if exclusive:
        rows = torch.cat([torch.zeros_like(rows[..., :1]), rows[..., :-1]], -1)
    rows = choose(op, {"SUM": torch.cumsum})(rows, -1).to(x.dtype)
    return (rows.flip(-1) if reverse else rows).movedim(-1, int(axis))


@means("TOPK", "ITopKLayer", k=1)
def top_k(
    x: Tensor, *, op: str, k: Tensor | int, axes: int, indices_type: str = "INT32"
) -> tuple[Tensor, Tensor]:
    """Equal elements keep their order here, though TensorRT promises no order."""
    (axis,) = axes_in(axes)
    (count,) = integers(k) if isinstance(k, Tensor) else (k,)
    if not 0 <= count <= x.shape[axis]:
        raise UndefinedResult(f"it takes the top {count} of {x.shape[axis]} elements.")
    descending = choose(op, {"MAX": True, "MIN": False})
    values, indices = x.sort(dim=axis, descending=descending, stable=True)
    indices = indices.narrow(axis, 0, count).to(DTYPES[indices_type])
    return values.narrow(axis, 0, count), indices


@means("SOFTMAX", "ISoftMaxLayer", arithmetic=True)
def softmax(x: Tensor, *, axes: int) -> Tensor:
    (axis,) = axes_in(axes)
    return x.softmax(axis)


@means("RAGGED_SOFTMAX", "IRaggedSoftMaxLayer", arithmetic=True)
def ragged_softmax(x: Tensor, bounds: Tensor) -> Tensor:
    beyond = torch.arange(x.shape[-1]) >= bounds
    return x.masked_fill(beyond, -math.inf).softmax(-1).masked_fill(beyond, 0)


@means("NORMALIZATION", "INormalizationLayer", arithmetic=True)
def normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    axes: int,
    epsilon: float,
    num_groups: int,
) -> Tensor:
    grouped, over = x, axes_in(axes)
    if num_groups != 1:
        if x.shape[1] % num_groups:
            raise UndefinedResult(
                f"it has {x.shape[1]} channels in {num_groups} groups."
            )
        grouped = x.unflatten(1, (num_groups, -1))
        over = list(range(2, grouped.dim()))
        if scale.shape[1] == num_groups:  # one for each group, not for each channel
            scale, bias = (
                each.repeat_interleave(x.shape[1] // num_groups, 1)
                for each in (scale, bias)
            )
    require_broadcast(x.shape, scale.shape, bias.shape)
    centred = grouped - grouped.mean(over, keepdim=True)
    variance = centred.square().mean(over, keepdim=True)
    return (centred / (variance + epsilon).sqrt()).reshape(x.shape) * scale + bias


@means("LRN", "ILRNLayer", arithmetic=True)
def local_response(
    x: Tensor, *, window_size: int, alpha: float, beta: float, k: float
) -> Tensor:
    channels = torch.arange(x.shape[-3])
    near = (along(channels, 0, 2) - channels).abs() <= window_size // 2
    sums = torch.einsum("dc,...chw->...dhw", near.to(x.dtype), x.square())
    result: Tensor = x / (k + alpha / window_size * sums) ** beta
    return result


@means("MATRIX_MULTIPLY", "IMatrixMultiplyLayer", arithmetic=True)
def matrix_multiply(a: Tensor, b: Tensor, *, op0: str, op1: str) -> Tensor:
    a = a.unsqueeze(-2) if op0 == "VECTOR" else a.mT if op0 == "TRANSPOSE" else a
    b = b.unsqueeze(-1) if op1 == "VECTOR" else b.mT if op1 == "TRANSPOSE" else b
    if a.shape[-1] != b.shape[-2]:
        raise UndefinedResult(f"it multiplies {tuple(a.shape)} by {tuple(b.shape)}.")
    require_broadcast(a.shape[:-2], b.shape[:-2])
    # torch would copy a weight that is broadcast, once for each matrix in the batch.
    shared = b.dim() <= a.dim() and b.shape[:-2].numel() == 1
    product = a @ (b.reshape(b.shape[-2:]) if shared else b)
    product = product.squeeze(-2) if op0 == "VECTOR" else product
    return product.squeeze(-1) if op1 == "VECTOR" else product


@means("EINSUM", "IEinsumLayer", arithmetic=True)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *operands)
