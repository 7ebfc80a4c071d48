"""References for ModelOpt's quantize ops, which round a tensor and scale it back.

ModelOpt's own kernels can't be used: those for NVFP4 need a GPU, and those for INT8 on a GPU need
nvcc. Each function here takes the arguments of its op, and works on any device.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.fx import Node

from ..format.number_formats import QUANTIZE_OPS, NumberFormat

if TYPE_CHECKING:
    from .frozen import FrozenGraph

_FP8_LIMIT, _FP4_LIMIT = 448.0, 6.0
_LEAST_INTEGER_RANGE = 2.0**-24  # ModelOpt treats a smaller range as zero


def is_quantizer(node: Node) -> bool:
    return node.op == "call_function" and str(node.target) in QUANTIZE_OPS


def format_of(node: Node) -> NumberFormat:
    at = QUANTIZE_OPS[str(node.target)][1]
    counts: Any = node.args[at : at + 2]
    return NumberFormat(*counts)


def range_position(node: Node) -> int:
    """Where `amax` is among the quantizer's arguments."""
    return QUANTIZE_OPS[str(node.target)][0]


def float_self(graph: FrozenGraph) -> FrozenGraph:
    """The same graph without its quantize ops."""
    plain = graph.copy()
    for node in filter(is_quantizer, list(plain.graph.nodes)):
        node.replace_all_uses_with(node.all_input_nodes[0])
        plain.graph.erase_node(node)
    inner = {
        k: float_self(v)
        for k, v in graph.attributes.items()
        if isinstance(v, type(graph))
    }
    return replace(plain, attributes={**graph.attributes, **inner})


def quantize(
    x: Tensor,
    amax: Tensor,
    num_bits: int,
    exponent_bits: int,
    unsigned: bool,
    narrow_range: bool,
    *for_onnx: Any,
    **named_for_onnx: Any,
) -> Tensor:
    """`amax` broadcasts against `x`, so it serves a tensor, each channel or each block."""
    amax = amax.float()
    if (num_bits, exponent_bits) == (8, 4):
        scale = _FP8_LIMIT / amax
        scale = torch.where(scale.isfinite(), scale, _FP8_LIMIT)
        return _to_fp8(x.float() * scale).mul_(1 / scale).to(x.dtype)
    if exponent_bits:
        raise NotImplementedError(_unknown(num_bits, exponent_bits))
    most = 2.0 ** (num_bits - 1 + unsigned) - 1
    least = 0 if unsigned else -most - (not narrow_range)
    is_zero = amax <= _LEAST_INTEGER_RANGE
    scale = torch.where(is_zero, 0, torch.full_like(amax, most) / amax)
    steps = (x.float() * scale).round_().clamp_(least, most)
    return steps.div_(torch.where(is_zero, 1, scale)).to(x.dtype)


def quantize_blocks(
    x: Tensor,
    block_size: int,
    amax: Tensor,
    num_bits: int,
    exponent_bits: int,
    scale_num_bits: int,
    scale_exponent_bits: int,
    *for_onnx: Any,
    **named_for_onnx: Any,
) -> Tensor:
    """NVFP4: each block of the last axis has its own FP8 scale, and `amax` scales those."""
    if (num_bits, exponent_bits, scale_num_bits, scale_exponent_bits) != (4, 2, 8, 4):
        raise NotImplementedError(_unknown(num_bits, exponent_bits))
    length = x.shape[-1]
    padded = torch.nn.functional.pad(x.float(), (0, -length % block_size))
    blocks = padded.unflatten(-1, (-1, block_size))
    outer = amax.float().amax() / (_FP4_LIMIT * _FP8_LIMIT)
    scale = _to_fp8(blocks.abs().amax(-1, keepdim=True) / (_FP4_LIMIT * outer)) * outer
    scale = torch.where(outer > 0, scale, 1)
    scaled = (blocks / torch.where(scale == 0, 1, scale)).clamp_(
        -_FP4_LIMIT, _FP4_LIMIT
    )
    # FP4's steps are a half below 2, one below 4, and two from there on.
    step = scaled.abs().div_(2).floor_().clamp_(max=2).exp2_().div_(2)
    rounded = scaled.div_(step).round_().mul_(step).mul_(scale)
    whole: Tensor = rounded.flatten(-2)[..., :length]
    return whole.to(x.dtype).contiguous()


def _to_fp8(owned: Tensor) -> Tensor:
    """The nearest FP8 values, in float32. Plain arithmetic is quicker than torch's casts."""
    x = owned.clamp_(-_FP8_LIMIT, _FP8_LIMIT)
    # Keep only the exponent's bits, to get the power of two at or below each value.
    power = (x.view(torch.int32) & 0x7F800000).view(torch.float32)
    step = power.clamp_(2.0**-6, 256.0).mul_(0.125)
    return x.div_(step).round_().mul_(step)


def _unknown(bits: int, exponent_bits: int) -> str:
    return f"debugtrt has no reference for this kind of {NumberFormat(bits, exponent_bits)}"


# By the name of the op, since only ModelOpt defines it.
REFERENCES: dict[str, Callable[..., Tensor]] = dict(
    zip(QUANTIZE_OPS, (quantize, quantize_blocks), strict=True)
)
