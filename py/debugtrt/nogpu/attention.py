"""`scaled_dot_product_attention` as PyTorch traces it for a CUDA tensor.

PyTorch replaces that op with one of four kernels, in C++, after asking the GPU what it
is. This makes the same choice from the mode's compute capability. The rules are those of
`aten/src/ATen/native/transformers/cuda/sdp_utils.cpp`, for dense tensors.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda as enabled
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn.attention import SDPBackend
from torch.nn.functional import pad

aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)
# The alignment of flash attention's head width, and of the rows of efficient attention's mask.
_ALIGNMENT = 8


def attention_on_a_gpu(
    capability: tuple[int, int] | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """With no `capability` it uses plain ops, which autograd can follow on any device."""
    tensors = query, key, value
    kernel = SDPBackend.MATH
    if capability is not None:
        kernel = choose_kernel(capability, *tensors, attn_mask, is_causal, enable_gqa)
    if attn_mask is not None and attn_mask.dtype is torch.bool:
        never = torch.scalar_tensor(-math.inf, dtype=query.dtype, device=query.device)
        attn_mask = torch.where(attn_mask, 0.0, never)
    if kernel == SDPBackend.MATH:
        return aten._scaled_dot_product_attention_math(
            *tensors,
            attn_mask,
            dropout_p,
            is_causal,
            scale=scale,
            enable_gqa=enable_gqa,
        )[0]

    if kernel == SDPBackend.FLASH_ATTENTION:
        width = query.shape[-1]
        spare = -width % _ALIGNMENT
        padded = [pad(tensor, (0, spare)) for tensor in tensors] if spare else tensors
        scale = 1 / math.sqrt(int(width)) if scale is None else scale
        flash = aten._scaled_dot_product_flash_attention
        output = flash(*padded, dropout_p, is_causal, scale=scale)[0]
        return output[..., :width] if spare else output

    op = aten._scaled_dot_product_cudnn_attention
    if kernel == SDPBackend.EFFICIENT_ATTENTION:
        op = aten._scaled_dot_product_efficient_attention
        if attn_mask is not None:
            attn_mask = _aligned(attn_mask).expand(*query.shape[:3], key.shape[2])
    for_backward = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
    return op(*tensors, attn_mask, for_backward, dropout_p, is_causal, scale=scale)[0]


def choose_kernel(
    capability: tuple[int, int],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    is_causal: bool,
    enable_gqa: bool,
) -> SDPBackend:
    tensors = query, key, value
    if any(t.dim() != 4 or t.is_nested or t.dtype != query.dtype for t in tensors):
        return SDPBackend.MATH
    batch, heads, queries, width = query.shape
    keys, value_width = key.shape[2], value.shape[3]
    grouped = not _equal(heads, key.shape[1], value.shape[1])
    if (
        not _equal(batch, key.shape[0], value.shape[0])
        or not _equal(width, key.shape[3])
        or not _equal(1, *(t.stride(-1) for t in (*tensors, mask) if t is not None))
        or _equal(queries * keys, 0)
        or (grouped and not (enable_gqa and _equal(key.shape[1], value.shape[1])))
    ):
        return SDPBackend.MATH

    modern, half = capability >= (8, 0), query.dtype in _HALVES
    alignment = _ALIGNMENT if half else 4 if modern else 1
    aligned = _equal(width % alignment, value_width % alignment, 0)
    cudnn = (
        enabled.cudnn_sdp_enabled()
        and modern
        and half
        and aligned
        and guard_or_false(width <= 128)
        and guard_or_false(value_width <= 128)
        and not _equal(keys, 1)
    )
    if cudnn and capability[0] in (9, 10):  # Hopper and Blackwell try it first
        return SDPBackend.CUDNN_ATTENTION
    if (
        enabled.flash_sdp_enabled()
        and modern
        and half
        and mask is None
        and _equal(width, value_width)
        and guard_or_false(width <= 256)
        and (not is_causal or _equal(queries, keys))
    ):
        return SDPBackend.FLASH_ATTENTION
    if (
        enabled.mem_efficient_sdp_enabled()
        and query.dtype in (torch.float32, *(_HALVES if modern else _HALVES[:1]))
        and aligned
        and (not grouped or torch.__version__ >= "2.14")
    ):
        return SDPBackend.EFFICIENT_ATTENTION
    only_cudnn_is_left = cudnn and not enabled.math_sdp_enabled()
    return SDPBackend.CUDNN_ATTENTION if only_cudnn_is_left else SDPBackend.MATH


def _equal(first: Any, *others: Any) -> bool:
    return all(guard_or_false(first == other) for other in others)


def _aligned(mask: Tensor) -> Tensor:
    """The same values, in rows that each start at a multiple of the alignment."""
    strides = mask.stride()[:-1]
    if all(type(stride) is int and stride % _ALIGNMENT == 0 for stride in strides):
        return mask
    length = mask.shape[-1]
    padded = pad(mask, [0, _ALIGNMENT - length % _ALIGNMENT])
    return aten.slice(padded, -1, 0, length)  # type: ignore[no-any-return]
