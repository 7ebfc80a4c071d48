"""Read the types of TensorRT's tensors and layers."""

from __future__ import annotations

import functools
from typing import Any, TypeGuard

import torch


def is_itensor(value: object) -> TypeGuard[Any]:
    return type(value).__name__ == "ITensor"


def tensorrt_type(tensor: Any) -> tuple[tuple[int, ...] | None, str]:
    """An ITensor's shape, None if TensorRT rejects it, and its dtype in torch's words."""
    try:
        dims = tensor.shape
        shape = tuple([dims[axis] for axis in range(len(dims))])  # iterating is slow
    except (ValueError, RuntimeError):  # which one depends on TensorRT's version
        return None, "unknown"
    return shape, _dtype_name(tensor.dtype)


@functools.cache
def _dtype_name(tensorrt_dtype: object) -> str:
    from torch_tensorrt._enums import dtype

    try:
        return str(dtype._from(tensorrt_dtype).to(torch.dtype))
    except TypeError:
        return str(tensorrt_dtype)


def layer_type(layer: Any) -> str:
    return _enum_name(layer.type)


@functools.lru_cache(maxsize=None, typed=True)
def _enum_name(member: Any) -> str:
    return str(member.name)  # the bindings search all members on each call
