"""CPU references for the ops, and the forms of ops, that PyTorch implements only for CUDA.

This module registers nothing with torch. Whoever runs a graph on the CPU looks each op up::

    kernel = CPU_KERNELS.get(node.target, node.target)

Each reference takes its op's arguments, and gives outputs with the op's shapes and dtypes.
The outputs that only a backward pass reads, such as the random state, are zeros.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

aten = torch.ops.aten


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    dropout_p: float,
    diagonal: int | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """The attention of (batch, heads, length, width) tensors, and its log-sum-exp.

    With a `diagonal`, query i sees only the keys up to i + diagonal.
    """
    # The kernels accumulate in float32, and round only their result.
    wide = torch.promote_types(query.dtype, torch.float32)
    group = query.shape[1] // key.shape[1]
    key, value = (t.to(wide).repeat_interleave(group, dim=1) for t in (key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = query.to(wide) @ key.mT * scale
    if bias is not None and bias.dtype is torch.bool:
        scores = scores.masked_fill(~bias, -math.inf)
    elif bias is not None:
        scores = scores + bias.to(wide)
    if diagonal is not None:
        seen = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril(diagonal)
        scores = scores.masked_fill(~seen, -math.inf)
    # A query that sees no key gives zeros, where softmax would give NaN.
    blind = scores.isneginf().all(-1, keepdim=True)
    weights = scores.softmax(-1).masked_fill(blind, 0)
    if dropout_p:
        weights = torch.dropout(weights, dropout_p, train=True)
    return (weights @ value).to(query.dtype), scores.logsumexp(-1).float()


def _laid_out_as(query: Tensor, output: Tensor) -> Tensor:
    """Give `output` the layout of `query`, since later views rely on the traced strides."""
    order = sorted(range(4), key=lambda axis: -query.stride()[axis])
    empty = torch.empty_permuted(
        output.shape, order, dtype=output.dtype, device=output.device
    )
    return empty.copy_(output)


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    queries, keys = query.shape[2], key.shape[2]
    # Only flash attention lines its causal mask up with the last key, and not with the first.
    diagonal = keys - queries if is_causal else None
    output, total = _attend(query, key, value, None, dropout_p, diagonal, scale)
    state = query.new_zeros(2, dtype=torch.uint64)
    output, no_mask = _laid_out_as(query, output), query.new_zeros(0)
    return output, total, None, None, queries, keys, state, state[0], no_mask


def _with_bias(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *_: bool,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Efficient and cuDNN attention, whose arguments differ only in cuDNN's last, unused flag."""
    diagonal = 0 if is_causal else None
    return _attend(query, key, value, attn_bias, dropout_p, diagonal, scale)


def _efficient(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    output, total = _with_bias(*args, **kwargs)
    if kwargs.get("compute_log_sumexp", any(args[4:5])):
        padding = (0, -total.shape[-1] % 32)
        total = torch.nn.functional.pad(total, padding, value=math.inf)
    else:
        total = total[..., :0]
    state = output.new_zeros((), dtype=torch.long)
    return output.transpose(1, 2).contiguous().transpose(1, 2), total, state, state


def _cudnn(query: Tensor, key: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    kwargs.pop("return_debug_mask", None)
    output, total = _with_bias(query, key, *args, **kwargs)
    state = query.new_zeros((), dtype=torch.long)
    output, lengths = _laid_out_as(query, output), (query.shape[2], key.shape[2])
    return output, total[..., None], None, None, *lengths, state, state, None


def _lstm_cell(
    input_gates: Tensor, hidden_gates: Tensor, cx: Tensor, *biases: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    gates = sum((b for b in biases if b is not None), input_gates + hidden_gates)
    admit, keep, candidate, emit = gates.chunk(4, dim=1)
    cell = keep.sigmoid() * cx + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, torch.zeros_like(gates)


def _gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    if input_bias is not None and hidden_bias is not None:
        input_gates, hidden_gates = input_gates + input_bias, hidden_gates + hidden_bias
    given, carried = input_gates.chunk(3, dim=1), hidden_gates.chunk(3, dim=1)
    reset, keep = ((given[i] + carried[i]).sigmoid() for i in range(2))
    candidate = (given[2] + reset * carried[2]).tanh()
    return candidate + keep * (hx - candidate), hx.new_zeros(len(hx), 5 * hx.shape[1])


def _softmax(op: OpOverload, x: Tensor, dim: int, half_to_float: bool) -> Any:
    """Softmax with `half_to_float`, which the CPU's kernel refuses."""
    wide = torch.promote_types(x.dtype, torch.float32)
    return op(x.to(wide) if half_to_float else x, dim, False)


CPU_KERNELS: dict[OpOverload, Callable[..., Any]] = {
    aten._scaled_dot_product_flash_attention.default: _flash,
    aten._scaled_dot_product_efficient_attention.default: _efficient,
    aten._scaled_dot_product_cudnn_attention.default: _cudnn,
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._thnn_fused_gru_cell.default: _gru_cell,
    aten.cudnn_grid_sampler.default: lambda x, grid: torch.grid_sampler(
        x, grid, 0, 0, True
    ),
    aten._softmax.default: partial(_softmax, aten._softmax.default),
    aten._log_softmax.default: partial(_softmax, aten._log_softmax.default),
}
