"""Layers that read a tensor between its elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UndefinedResult
from .table import Sizes, along, choose, integers, means

ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "FLOOR": torch.floor,
    "CEIL": torch.ceil,
    "HALF_UP": lambda at: (at + 0.5).floor(),
    "HALF_DOWN": lambda at: (at - 0.5).ceil(),
}


@means("RESIZE", "IResizeLayer", arithmetic=True, shape=1)
def resize(
    x: Tensor,
    *,
    shape: Tensor | Sizes | None,
    resize_mode: str,
    coordinate_transformation: str,
    selector_for_single_pixel: str,
    nearest_rounding: str,
    cubic_coeff: float,
    exclude_outside: int,
    scales: Sequence[float] = (),
) -> Tensor:
    if shape is None:
        factors = torch.tensor(scales, dtype=torch.float32)
        shape = (torch.tensor(x.shape) * factors).long()
    sizes = integers(shape)
    if min(sizes) < 0 or (0 in x.shape and 0 not in sizes):
        raise UndefinedResult(f"it resizes {tuple(x.shape)} to {tuple(sizes)}.")
    if 0 in sizes:
        return x.new_empty(sizes)
    for axis, (old, new) in enumerate(zip(x.shape, sizes, strict=True)):
        # A scale of 1.5 takes 3 elements to 4, and still samples every 1 / 1.5.
        step = 1 / scales[axis] if scales else old / new
        if old == new and step == 1:
            continue
        at = _coordinates(coordinate_transformation, old, new, step)
        if new == 1 and selector_for_single_pixel == "UPPER":
            at = torch.zeros_like(at)
        if resize_mode == "NEAREST":
            nearest = choose(nearest_rounding, ROUNDINGS)(at)
            x = x.index_select(axis, nearest.long().clamp(0, old - 1))
        elif choose(resize_mode, {"LINEAR": True, "CUBIC": False}):
            x = _blend(x, axis, *_linear_taps(at.clamp(0, old - 1)))
        else:
            taps, weights = _cubic_taps(at, cubic_coeff)
            if exclude_outside:
                weights = weights * ((taps >= 0) & (taps < old))
                weights = weights / weights.sum(0)
            x = _blend(x, axis, taps, weights)
    return x


def _coordinates(transformation: str, old: int, new: int, step: float) -> Tensor:
    """Where in the input each element of the output lies."""
    out = torch.arange(new, dtype=torch.float32)
    return choose(
        transformation,
        {
            "ALIGN_CORNERS": out * ((old - 1) / max(new - 1, 1)),
            "ASYMMETRIC": out * step,
            "HALF_PIXEL": (out + 0.5) * step - 0.5,
        },
    )


def _linear_taps(at: Tensor) -> tuple[Tensor, Tensor]:
    taps = at.floor() + torch.arange(2).unsqueeze(1)
    return taps, 1 - (taps - at).abs()


def _cubic_taps(at: Tensor, a: float) -> tuple[Tensor, Tensor]:
    """Keys' cubic convolution, over the four nearest elements."""
    taps = at.floor() + torch.arange(-1, 3).unsqueeze(1)
    d = (taps - at).abs()
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = a * (((d - 5) * d + 8) * d - 4)
    return taps, torch.where(d <= 1, near, far)


def _blend(x: Tensor, axis: int, taps: Tensor, weights: Tensor) -> Tensor:
    total = x.new_zeros(())
    for tap, weight in zip(
        taps.long().clamp(0, x.shape[axis] - 1), weights, strict=True
    ):
        total = total + x.index_select(axis, tap) * along(weight, axis, x.dim())
    return total


@means("GRID_SAMPLE", "IGridSampleLayer", arithmetic=True)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    interpolation_mode: str,
    sample_mode: str,
    align_corners: bool,
) -> Tensor:
    modes = {"NEAREST": "nearest", "LINEAR": "bilinear", "CUBIC": "bicubic"}
    outside = {"FILL": "zeros", "CLAMP": "border", "REFLECT": "reflection"}
    return F.grid_sample(
        x,
        grid,
        choose(interpolation_mode, modes),
        choose(sample_mode, outside),
        align_corners,
    )
