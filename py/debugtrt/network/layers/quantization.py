"""Layers that take values to a narrow type and back."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import CannotEvaluate, UndefinedResult
from ..records import DTYPES
from .table import Sizes, along, choose, means

RANGES = {"INT8": (-128, 127), "INT4": (-8, 7), "FP8": (-448, 448), "FP4": (-6, 6)}
FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)  # by their three bits


def unpack(packed: Tensor, kind: str) -> Tensor:
    """The elements of 4-bit weights. A byte's low half comes first."""
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten().int()
    if kind == "INT4":
        values = [*range(8), *range(-8, 0)]
        return torch.tensor(values, dtype=DTYPES[kind])[codes]
    magnitudes = torch.tensor(FP4_MAGNITUDES, dtype=DTYPES[kind])
    return torch.cat([magnitudes, -magnitudes])[codes]


def narrowed(x: Tensor, kind: str) -> Tensor:
    """Round to the nearest value of the type, with ties to even, and clamp to its range."""
    x = x.clamp(*choose(kind, RANGES))
    if kind == "FP4":
        spacing = torch.where(x.abs() < 2, 0.5, torch.where(x.abs() < 4, 1.0, 2.0))
        x = (x / spacing).round() * spacing
    elif kind != "FP8":
        x = x.round()
    return x.to(DTYPES[kind])


def _spread(scale: Tensor, x: Tensor, axis: int, block_shape: Sizes | None) -> Tensor:
    """A scale for the tensor, each channel or each block, to broadcast against `x`."""
    scale = scale.float()
    if scale.numel() == 1:
        return scale.reshape(())
    if scale.dim() == 1 and x.dim() > 1:
        scale = along(scale, axis, x.dim())
    if scale.dim() != x.dim():
        raise UndefinedResult(f"it scales {tuple(x.shape)} by {tuple(scale.shape)}.")
    for each, (length, count) in enumerate(zip(x.shape, scale.shape, strict=True)):
        if count not in (1, length):
            block = block_shape[each] if block_shape else length // count
            if block <= 0 or -(-length // block) != count:
                raise UndefinedResult(f"it has {count} scales for {length} elements.")
            scale = scale.repeat_interleave(block, each).narrow(each, 0, length)
    return scale


def _require_symmetric(zero_point: Tensor | None) -> None:
    if zero_point is not None and zero_point.float().any():
        raise UndefinedResult("its zero point is not zero.")


class Scaling(NamedTuple):
    axis: int
    to_type: str
    block_shape: Sizes | None = None


@means("QUANTIZE", "IQuantizeLayer", bundle=Scaling)
def quantize(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, how: Scaling
) -> Tensor:
    _require_symmetric(zero_point)
    if not (scale.float() > 0).all():
        raise UndefinedResult("its scale is not positive.")
    return narrowed(
        x.float() / _spread(scale, x, how.axis, how.block_shape), how.to_type
    )


@means("DEQUANTIZE", "IDequantizeLayer", bundle=Scaling)
def dequantize(
    x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, how: Scaling
) -> Tensor:
    _require_symmetric(zero_point)
    return (x.float() * _spread(scale, x, how.axis, how.block_shape)).to(
        DTYPES[how.to_type]
    )


@means("DYNAMIC_QUANTIZE", "IDynamicQuantizeLayer")
def dynamic_quantize(
    x: Tensor,
    outer_scale: Tensor | None = None,
    *,
    axis: int,
    block_size: int,
    to_type: str,
    scale_type: str,
    block_shape: Sizes | None = None,
) -> tuple[Tensor, Tensor]:
    """Scale each block so that its largest element is the type's largest."""
    if not block_shape:
        block_shape = [block_size if a == axis % x.dim() else 1 for a in range(x.dim())]
    largest = x.float().abs()
    for each, block in enumerate(block_shape):
        size = x.shape[each] if block == -1 else block
        if x.shape[each] % size:
            raise CannotEvaluate(f"blocks of {size} don't divide {x.shape[each]}.")
        largest = largest.unflatten(each, (-1, size)).amax(each + 1)
    outer = 1.0 if outer_scale is None else outer_scale.float().reshape(())
    scale = largest / choose(to_type, RANGES)[1] / outer
    if scale_type == "E8M0":  # a power of two, rounded up so that nothing is clipped
        scale = scale.log2().ceil().clamp(-127, 127).exp2()
    scale = (
        narrowed(scale, "FP8") if scale_type == "FP8" else scale.to(DTYPES[scale_type])
    )
    divisor = _spread(scale, x, axis, None) * outer
    return narrowed(torch.where(divisor == 0, 0, x.float() / divisor), to_type), scale
