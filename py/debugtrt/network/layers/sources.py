"""Layers that make a tensor without reading another tensor's elements."""

from __future__ import annotations

import torch
from torch import Tensor

from ..errors import UndefinedResult
from ..records import DTYPES, NetworkLayer
from ..weights import PACKED
from .quantization import unpack
from .table import Sizes, along, choose, integers, means


@means("CONSTANT", "IConstantLayer")
def constant(*, weights: Tensor | None, shape: Sizes, layer: NetworkLayer) -> Tensor:
    (output,) = layer.outputs
    if weights is None:
        return torch.empty(shape, dtype=output.dtype)
    if output.type in PACKED:
        weights = unpack(weights, output.type)[: torch.Size(shape).numel()]
    return weights.reshape(shape)


@means("SHAPE", "IShapeLayer")
def shape_of(x: Tensor) -> Tensor:
    return torch.tensor(x.shape, dtype=torch.int64)


def _linspace(sizes: Sizes, start: Tensor, steps: Tensor) -> Tensor:
    if steps.numel() != len(sizes):
        raise UndefinedResult(f"it has {steps.numel()} step(s) for shape {sizes}.")
    result = start.reshape(()).expand(sizes)
    for axis, step in enumerate(steps.flatten()):
        result = result + step * along(torch.arange(sizes[axis]), axis, len(sizes))
    return result


def _own_generator() -> torch.Generator:
    """A fresh generator, since an engine draws anew on each run and ignores PyTorch's seed."""
    generator = torch.Generator()
    generator.seed()
    return generator


def _uniform(sizes: Sizes, low: Tensor, high: Tensor) -> Tensor:
    drawn = torch.rand(sizes, dtype=torch.float32, generator=_own_generator())
    return low + (high - low) * drawn


def _normal(sizes: Sizes, mean: Tensor, deviation: Tensor) -> Tensor:
    drawn = torch.randn(sizes, dtype=torch.float32, generator=_own_generator())
    return mean + deviation * drawn


FILLS = {"LINSPACE": _linspace, "RANDOM_UNIFORM": _uniform, "RANDOM_NORMAL": _normal}


@means("FILL", "IFillLayer", shape=0, alpha=1, beta=2)
def fill(
    *,
    operation: str,
    shape: Tensor | Sizes,
    alpha: Tensor | float,
    beta: Tensor | float,
    to_type: str,
) -> Tensor:
    sizes, dtype = integers(shape), DTYPES[to_type]
    if min(sizes, default=0) < 0:
        raise UndefinedResult(
            f"it fills shape {tuple(sizes)}, which has a negative size."
        )
    wide = torch.float64 if dtype.is_floating_point else torch.int64
    first, second = (torch.as_tensor(value, dtype=wide) for value in (alpha, beta))
    return choose(operation, FILLS)(sizes, first, second).to(dtype)
