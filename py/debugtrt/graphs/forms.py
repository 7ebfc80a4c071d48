"""Whether a converter's result has the shape and dtype that the graph states."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from .hook_api import brief

# Indices and sizes are int32 in much of TensorRT, and outputs are cast back.
_INDICES = (torch.int32, torch.int64)


def form_problem(
    expected: torch.Tensor,
    shape: Sequence[int],
    dtype: torch.dtype,
    truncate_double: bool,
) -> str | None:
    """How the result differs, in words. In `shape`, -1 is a size that is not yet known."""
    if _fits(expected, shape) and _holds(expected.dtype, dtype, truncate_double):
        return None
    return f"{form_text(shape, dtype)} in place of {brief(expected)}"


def form_text(shape: Sequence[int], dtype: torch.dtype) -> str:
    return f"{tuple(shape)}@{str(dtype).removeprefix('torch.')}"


def _fits(expected: torch.Tensor, shape: Sequence[int]) -> bool:
    # Read sizes through `str`, since `int` on a symbolic size would add a guard.
    sizes = [int(text) if text.isdigit() else -1 for text in map(str, expected.shape)]
    if math.prod(sizes) == math.prod(shape) == 1 and not (sizes and shape):
        return True  # converters often keep a scalar in a tensor of one element
    return len(sizes) == len(shape) and all(
        -1 in pair or pair[0] == pair[1] for pair in zip(sizes, shape, strict=True)
    )


def _holds(wanted: torch.dtype, given: torch.dtype, truncate_double: bool) -> bool:
    """Whether `given` serves for every value of `wanted`, and means the same to later ops."""
    if wanted is torch.float64 and truncate_double:
        wanted = torch.float32
    if wanted in (
        torch.float16,
        torch.bfloat16,
    ):  # accumulating in float32 loses nothing
        return given in (wanted, torch.float32)
    return given is wanted or (wanted in _INDICES and given in _INDICES)
