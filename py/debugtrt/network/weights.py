"""Find the tensor behind a layer's weights, which TensorRT holds as a bare pointer."""

from __future__ import annotations

import bisect
import ctypes
from typing import Any

import numpy as np
import torch

from .errors import CannotEvaluate
from .records import DTYPES

PACKED = ("INT4", "FP4")  # two elements in a byte


class _WeightsStruct(ctypes.Structure):
    """`nvinfer1::Weights`."""

    _fields_ = (
        ("type", ctypes.c_int32),
        ("values", ctypes.c_void_p),
        ("count", ctypes.c_int64),
    )


class WeightOwners:
    """The tensors that a conversion keeps alive for TensorRT, by address."""

    def __init__(self, ctx: Any) -> None:
        held = list(getattr(ctx, "cpu_weights_reference_holder", ()))
        named = list(getattr(ctx, "weight_refit_map", {}).values())
        # A build empties the holder, and the map loses weights whose names repeat.
        self._some_freed = bool(named) and not held
        storages = [
            tensor.untyped_storage()
            for tensor in held + named
            if isinstance(tensor, torch.Tensor) and tensor.is_cpu
        ]
        self._storages = sorted(storages, key=lambda s: (s.data_ptr(), s.nbytes()))
        self._starts = [storage.data_ptr() for storage in self._storages]

    def tensor(self, weights: Any) -> torch.Tensor | None:
        """A flat tensor on the weights' own memory; bytes, for a 4-bit type."""
        if not weights.size:
            return None
        if isinstance(weights, np.ndarray):
            address, size = weights.ctypes.data, weights.nbytes
            dtype = torch.from_numpy(np.empty(0, weights.dtype)).dtype
        elif weights.dtype.name in PACKED:
            address, size = address_of(weights), (weights.size + 1) // 2
            dtype = torch.uint8
        else:
            dtype = DTYPES[weights.dtype.name]
            address, size = address_of(weights), weights.size * dtype.itemsize
        return self._bytes(address, size).view(dtype)

    def _bytes(self, address: int, size: int) -> torch.Tensor:
        position = bisect.bisect_right(self._starts, address) - 1
        if position >= 0:
            storage, offset = self._storages[position], address - self._starts[position]
            if offset + size <= storage.nbytes():
                return torch.empty(0, dtype=torch.uint8).set_(
                    storage, offset, (size,), (1,)
                )
        if self._some_freed:
            raise CannotEvaluate(
                "its weights may have been freed. Read the network before the build."
            )
        # No tensor owns this memory, so it is a NumPy array, usually a few sizes. Copy it, since
        # it lives only as long as the definition.
        copy = torch.empty(size, dtype=torch.uint8)
        ctypes.memmove(copy.data_ptr(), address, size)
        return copy


def address_of(weights: Any) -> int:
    """The address of weights whose type NumPy lacks. The bindings don't expose it.

    A pybind11 object holds the address of its C++ object right after Python's header.
    """
    pointer = ctypes.c_void_p.from_address(id(weights) + object.__basicsize__).value
    if pointer:
        found = _WeightsStruct.from_address(pointer)
        if (found.type, found.count) == (int(weights.dtype), weights.size):
            return int(found.values)
    raise CannotEvaluate(
        f"TensorRT's Python bindings don't expose its {weights.dtype.name} weights."
    )
