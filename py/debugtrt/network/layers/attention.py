"""Attention, and the layers that serve it. Shapes are (batch, heads, tokens, width)."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import CannotEvaluate, UndefinedResult
from .quantization import narrowed
from .table import choose, means, require_broadcast

PADDED = "PADDED_BHND"


class Attending(NamedTuple):
    norm_op: str
    causal: bool = False  # used by releases that lack `causal_kind`
    causal_kind: str = "NONE"
    normalization_quantize_to_type: str = "FP8"
    query_form: str = PADDED
    key_value_form: str = PADDED


@means("ATTENTION_OUTPUT", "IAttention", arithmetic=True, bundle=Attending)
def attention(
    query: Tensor, key: Tensor, value: Tensor, *optional: Tensor | None, how: Attending
) -> Tensor:
    """Unlike PyTorch's attention, TensorRT's does not scale the scores."""
    mask, quantize_scale, *lengths = optional + (None,) * (2 - len(optional))
    if lengths or (how.query_form, how.key_value_form) != (PADDED, PADDED):
        raise CannotEvaluate("debugtrt does not know attention over ragged batches.")
    groups, left_over = divmod(query.shape[1], key.shape[1])
    if (
        left_over
        or query.shape[3] != key.shape[3]
        or key.shape[1:3] != value.shape[1:3]
    ):
        shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
        raise UndefinedResult(f"its query, key and value have shapes {shapes}.")
    require_broadcast(query.shape[:1], key.shape[:1], value.shape[:1])
    if groups > 1:
        key, value = (each.repeat_interleave(groups, 1) for each in (key, value))
    scores = query @ key.mT
    kind = "UPPER_LEFT" if how.causal else how.causal_kind
    if kind != "NONE":
        rows, columns = scores.shape[-2:]
        diagonal = choose(kind, {"UPPER_LEFT": 0, "LOWER_RIGHT": columns - rows})
        seen = torch.ones(rows, columns, dtype=torch.bool).tril(diagonal)
        scores = scores.masked_fill_(~seen, -math.inf)
    if mask is not None:
        require_broadcast(scores.shape, mask.shape)
        is_bool = mask.dtype == torch.bool
        scores = torch.where(mask, scores, -math.inf) if is_bool else scores + mask
    if choose(how.norm_op, {"SOFTMAX": True, "NONE": False}):
        # TensorRT doesn't say what a row that sees nothing gives. PyTorch gives zeros.
        blind = scores.amax(-1, keepdim=True) == -math.inf
        scores = scores.softmax(-1).masked_fill_(blind, 0)
    if quantize_scale is not None:
        steps = narrowed(scores / quantize_scale, how.normalization_quantize_to_type)
        scores = steps.float() * quantize_scale
    return scores @ value


@means("KV_CACHE_UPDATE", "IKVCacheUpdateLayer")
def kv_cache_update(
    cache: Tensor,
    update: Tensor,
    starts: Tensor,
    bounds: Tensor | None = None,
    *,
    cache_mode: str,
    update_form: str = PADDED,
) -> Tensor:
    """An engine writes into the cache itself. Here the input is left as it is."""
    choose(cache_mode, {"LINEAR": None})
    rows = list(update)
    if update_form != PADDED and bounds is not None:  # (all tokens, heads, width)
        rows = [row.transpose(0, 1) for row in update.split(bounds.diff().tolist())]
    if not len(cache) == len(rows) == len(starts):
        raise UndefinedResult("its cache, update and positions differ in batch size.")
    result = cache.clone()
    for target, row, start in zip(result, rows, starts.tolist(), strict=True):
        end = start + row.shape[1]
        if start < 0 or end > target.shape[1]:
            raise UndefinedResult(
                f"it writes positions {start} to {end - 1} of {target.shape[1]}."
            )
        target[:, start:end] = row
    return result


class Rotation(NamedTuple):
    interleaved: bool
    rotary_embedding_dim: int


@means("ROTARY_EMBEDDING", "IRotaryEmbeddingLayer", arithmetic=True, bundle=Rotation)
def rotary_embedding(
    x: Tensor, cos: Tensor, sin: Tensor, at: Tensor | None = None, *, how: Rotation
) -> Tensor:
    """`at` has each token's position, if the tables are by position and not by token."""
    if at is not None:
        if ((at < 0) | (at >= len(cos))).any():
            raise UndefinedResult(f"a position is outside its table of {len(cos)}.")
        cos, sin = cos[at], sin[at]
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)  # the same for each head
    width = how.rotary_embedding_dim or x.shape[-1]
    first, second = slice(0, width // 2), slice(width // 2, width)
    if how.interleaved:
        first, second = slice(0, width, 2), slice(1, width, 2)
    result = x.clone()
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., first] * sin + x[..., second] * cos
    return result
