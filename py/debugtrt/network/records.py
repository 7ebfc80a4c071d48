"""A network definition as plain records, which refer to no object of TensorRT's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

# How a value of each TensorRT type is held. torch can't compute with the 4-bit types,
# so each of their elements is held exactly in a wider one.
DTYPES = {
    "FLOAT": torch.float32,
    "HALF": torch.float16,
    "BF16": torch.bfloat16,
    "FP8": torch.float8_e4m3fn,
    "E8M0": torch.float8_e8m0fnu,
    "FP4": torch.float32,
    "INT4": torch.int8,
    "INT8": torch.int8,
    "UINT8": torch.uint8,
    "INT32": torch.int32,
    "INT64": torch.int64,
    "BOOL": torch.bool,
}


@dataclass(frozen=True, eq=False)
class NetworkTensor:
    """One `ITensor`. Names change and repeat, so a record equals only itself."""

    name: str
    dtype: torch.dtype
    # -1 is a size known only at run time. None: TensorRT could not work out a shape.
    shape: tuple[int, ...] | None
    type: str  # TensorRT's name for the element type, a key of DTYPES

    def admits(self, shape: tuple[int, ...]) -> bool:
        """Whether `shape` agrees with all that TensorRT states."""
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(a in (-1, b) for a, b in zip(self.shape, shape, strict=True))
        )


@dataclass(frozen=True, eq=False)
class NetworkLayer:
    """One `ILayer`."""

    index: int
    name: str
    type: str  # the name of its `trt.LayerType`
    metadata: str = field(repr=False)
    # None stands for an optional input that is not set.
    inputs: tuple[NetworkTensor | None, ...] = field(repr=False)
    outputs: tuple[NetworkTensor, ...] = field(repr=False)
    # Its attributes, by TensorRT's names. An enum is held by name, weights as a tensor.
    options: Mapping[str, Any] = field(repr=False)
    # The number of the loop or conditional whose boundary it is.
    construct: int | None = field(default=None, repr=False)
    # Why the layer could not be read, if so.
    unreadable: str | None = field(default=None, repr=False)
    rejected: str | None = field(default=None, repr=False)  # TensorRT's objection


@dataclass(frozen=True, eq=False)
class NetworkNode:
    """What the conversion of one FX node gave."""

    result: Any  # the converter's result, with NetworkTensors for ITensors
    layers: tuple[NetworkLayer, ...]
    converter: Callable[..., Any] | None
