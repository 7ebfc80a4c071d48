"""Layers that rearrange elements by position."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UndefinedResult
from .table import Sizes, along, choose, integers, means


@means("SHUFFLE", "IShuffleLayer", reshape_dims=1)
def shuffle(
    x: Tensor,
    *,
    first_transpose: Sizes,
    reshape_dims: Tensor | Sizes | None,
    second_transpose: Sizes,
    zero_is_placeholder: bool,
) -> Tensor:
    x = x.permute(list(first_transpose[: x.dim()]))
    if reshape_dims is not None:
        sizes = integers(reshape_dims)
        if zero_is_placeholder:
            sizes[: x.dim()] = [a or b for a, b in zip(sizes, x.shape, strict=False)]
        x = x.reshape(_resolved(sizes, x))
    return x.permute(list(second_transpose[: x.dim()]))


def _resolved(sizes: list[int], x: Tensor) -> list[int]:
    """`sizes` with its one -1 worked out."""
    known = math.prod(size for size in sizes if size != -1)
    full = sizes
    if sizes.count(-1) == 1 and known:
        full = [x.numel() // known if size == -1 else size for size in sizes]
    if min(full, default=0) < 0 or math.prod(full) != x.numel():
        raise UndefinedResult(f"it reshapes {tuple(x.shape)} to {tuple(sizes)}.")
    return full


@means("SQUEEZE", "ISqueezeLayer")
def squeeze(x: Tensor, axes: Tensor) -> Tensor:
    if any(x.shape[axis] != 1 for axis in integers(axes)):
        raise UndefinedResult(f"it squeezes axes {integers(axes)} of {tuple(x.shape)}.")
    return x.squeeze(integers(axes))


@means("UNSQUEEZE", "IUnsqueezeLayer")
def unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    rank = x.dim() + axes.numel()
    for axis in sorted(axis % rank for axis in integers(axes)):
        x = x.unsqueeze(axis)
    return x


@means("CONCATENATION", "IConcatenationLayer")
def concatenation(*parts: Tensor, axis: int) -> Tensor:
    if len({(*part.shape[:axis], *part.shape[axis:][1:]) for part in parts}) > 1:
        shapes = ", ".join(str(tuple(part.shape)) for part in parts)
        raise UndefinedResult(f"it joins shapes {shapes} along axis {axis}.")
    return torch.cat(parts, axis)


def _reflected(positions: Tensor, length: int) -> Tensor:
    period = max(2 * (length - 1), 1)
    return torch.minimum(positions % period, -positions % period)


# Where a position outside an axis of length n reads from.
OUT_OF_BOUNDS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "WRAP": lambda positions, n: positions % n,
    "CLAMP": lambda positions, n: positions.clamp(0, n - 1),
    "REFLECT": _reflected,
}


@means("SLICE", "ISliceLayer", start=1, shape=2, stride=3, axes=5)
def slice_(
    x: Tensor,
    fill: Tensor | None = None,
    *,
    start: Tensor | Sizes,
    shape: Tensor | Sizes,
    stride: Tensor | Sizes,
    mode: str,
    axes: Tensor | Sizes | None = None,
) -> Tensor:
    chosen = range(x.dim()) if axes is None else integers(axes)
    sizes = integers(shape)
    if min(sizes, default=0) < 0:
        raise UndefinedResult(f"it takes a slice of size {tuple(sizes)}.")
    if 0 in sizes:  # nothing is read, so nothing is out of bounds
        new = dict(zip((axis % x.dim() for axis in chosen), sizes, strict=True))
        return x.new_empty([new.get(axis, n) for axis, n in enumerate(x.shape)])
    for cut in zip(chosen, integers(start), sizes, integers(stride), strict=True):
        x = _slice_axis(x, *cut, mode, fill)
    return x


def _slice_axis(
    x: Tensor,
    axis: int,
    first: int,
    size: int,
    step: int,
    mode: str,
    fill: Tensor | None,
) -> Tensor:
    length, last = x.shape[axis], first + (size - 1) * step
    inside = 0 <= first < length and 0 <= last < length
    if inside and (step >= 0 or size == 1):  # a view; a step of 0 is a broadcast
        sizes, strides = list(x.shape), list(x.stride())
        offset = int(x.storage_offset()) + first * strides[axis]
        sizes[axis], strides[axis] = size, strides[axis] * (step if size > 1 else 1)
        return x.as_strided(sizes, strides, offset)
    positions = first + step * torch.arange(size)
    if inside:
        return x.index_select(axis, positions)
    if mode == "FILL":
        sizes = list(x.shape)
        sizes[axis] = 1
        filler = x.new_zeros(()) if fill is None else fill.to(x.dtype).reshape(())
        positions[(positions < 0) | (positions >= length)] = length
        return torch.cat([x, filler.expand(sizes)], axis).index_select(axis, positions)
    if mode == "STRICT_BOUNDS" or length == 0:
        raise UndefinedResult(
            f"it reads positions {first} to {last} of axis {axis}, which has {length}."
        )
    return x.index_select(axis, choose(mode, OUT_OF_BOUNDS)(positions, length))


def pad(x: Tensor, before: Sizes, after: Sizes, value: float = 0) -> Tensor:
    """Pad the last axes. A negative amount crops."""
    pairs = reversed(list(zip(before, after, strict=True)))
    amounts = [amount for pair in pairs for amount in pair]
    return F.pad(x, amounts, value=value) if any(amounts) else x


@means("PADDING", "IPaddingLayer")
def padding(x: Tensor, *, pre_padding_nd: Sizes, post_padding_nd: Sizes) -> Tensor:
    return pad(x, pre_padding_nd, post_padding_nd)


@means("REVERSE_SEQUENCE", "IReverseSequenceLayer")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int, sequence_axis: int
) -> Tensor:
    if (lengths > x.shape[sequence_axis]).any():
        raise UndefinedResult("a sequence is longer than its axis.")
    ends = along(lengths.long(), batch_axis, x.dim())
    steps = along(torch.arange(x.shape[sequence_axis]), sequence_axis, x.dim())
    positions = torch.where(steps < ends, ends - 1 - steps, steps)
    return x.gather(sequence_axis, positions.expand(x.shape))
