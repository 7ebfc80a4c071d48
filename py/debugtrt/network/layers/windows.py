"""Layers that slide a window over the last axes."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UndefinedResult
from .movement import pad
from .table import Sizes, along, choose, means


def _spans(kernel: Sizes, dilation: Sizes) -> list[int]:
    return [1 + d * (k - 1) for k, d in zip(kernel, dilation, strict=True)]


def _split(totals: Sizes, mode: str) -> tuple[Sizes, Sizes]:
    """Split SAME padding into before and after. `mode` says which end gets an odd element."""
    less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
    return choose(mode, {"SAME_UPPER": (less, more), "SAME_LOWER": (more, less)})


def _padding(
    x: Tensor, spans: Sizes, strides: Sizes, mode: str, before: Sizes, after: Sizes
) -> tuple[Sizes, Sizes, Sizes]:
    """The padding before and after, and how far the last window reaches beyond that."""
    axes = list(zip(x.shape[-len(spans) :], spans, strides, strict=True))
    if not mode.startswith("EXPLICIT"):
        totals = [max((n - 1) // step * step + span - n, 0) for n, span, step in axes]
        before, after = _split(totals, mode)
    beyond = []
    for (n, span, step), first, last in zip(axes, before, after, strict=True):
        room = first + n + last - span
        beyond.append(-room % step if mode == "EXPLICIT_ROUND_UP" else 0)
        if room + beyond[-1] < 0:
            raise UndefinedResult(
                f"its window of {span} does not fit in {room + span}."
            )
    return before, after, beyond


def _batched(x: Tensor, spatial: int) -> Tensor:
    """Merge the batch axes into one, since TensorRT takes any number and torch takes one."""
    return x.reshape(x.shape[: -spatial - 1].numel(), *x.shape[-spatial - 1 :])


class Filtering(NamedTuple):
    """The attributes of a convolution or a deconvolution."""

    kernel: Tensor
    bias: Tensor | None
    num_output_maps: int
    num_groups: int
    kernel_size_nd: Sizes
    stride_nd: Sizes
    dilation_nd: Sizes
    padding_mode: str
    pre_padding: Sizes
    post_padding: Sizes


_means_filter = partial(means, arithmetic=True, bundle=Filtering, kernel=1, bias=2)


@_means_filter("CONVOLUTION", "IConvolutionLayer")
def convolution(x: Tensor, *, how: Filtering) -> Tensor:
    rank, spans = len(how.kernel_size_nd), _spans(how.kernel_size_nd, how.dilation_nd)
    before, after, beyond = _padding(
        x, spans, how.stride_nd, how.padding_mode, how.pre_padding, how.post_padding
    )
    images = _batched(x, rank)
    if before != after or any(beyond):  # torch pads both ends alike
        images = pad(pad(images, before, after), [0] * rank, beyond)
        before = [0] * rank
    result: Tensor = getattr(F, f"conv{rank}d")(
        images,
        how.kernel.reshape(how.num_output_maps, -1, *how.kernel_size_nd),
        None if how.bias is None else how.bias.flatten(),
        how.stride_nd,
        before,
        how.dilation_nd,
        how.num_groups,
    )
    return result.reshape(*x.shape[: -rank - 1], *result.shape[1:])


@_means_filter("DECONVOLUTION", "IDeconvolutionLayer")
def deconvolution(x: Tensor, *, how: Filtering) -> Tensor:
    rank, before, after = len(how.kernel_size_nd), how.pre_padding, how.post_padding
    if not how.padding_mode.startswith("EXPLICIT"):
        pairs = zip(
            _spans(how.kernel_size_nd, how.dilation_nd), how.stride_nd, strict=True
        )
        totals = [max(span - step, 0) for span, step in pairs]
        before, after = _split(totals, how.padding_mode)
    whole = getattr(F, f"conv_transpose{rank}d")(
        _batched(x, rank),
        how.kernel.reshape(
            -1, how.num_output_maps // how.num_groups, *how.kernel_size_nd
        ),
        stride=how.stride_nd,
        groups=how.num_groups,
        dilation=how.dilation_nd,
    )
    result = pad(whole, [-n for n in before], [-n for n in after])
    if how.bias is not None:
        result = result + along(how.bias, 1, result.dim())
    return result.reshape(*x.shape[: -rank - 1], *result.shape[1:])


@means("POOLING", "IPoolingLayer", arithmetic=True)
def pooling(
    x: Tensor,
    *,
    type: str,
    window_size_nd: Sizes,
    stride_nd: Sizes,
    padding_mode: str,
    pre_padding: Sizes,
    post_padding: Sizes,
    average_count_excludes_padding: bool,
    blend_factor: float,
) -> Tensor:
    rank = len(window_size_nd)
    before, after, beyond = _padding(
        x, window_size_nd, stride_nd, padding_mode, pre_padding, post_padding
    )

    def pool(kind: str, padded: Tensor, outside: float) -> Tensor:
        images = _batched(pad(padded, [0] * rank, beyond, outside), rank)
        function = getattr(F, f"{kind}_pool{rank}d")
        result: Tensor = function(images, window_size_nd, stride_nd)
        return result.reshape(*padded.shape[:-rank], *result.shape[-rank:])

    def largest() -> Tensor:
        return pool("max", pad(x, before, after, -math.inf), -math.inf)

    def average() -> Tensor:
        ones = torch.ones(1, *x.shape[-rank:], dtype=x.dtype)
        counted = pad(ones, before, after, 0 if average_count_excludes_padding else 1)
        return pool("avg", pad(x, before, after), 0) / pool("avg", counted, 0)

    def blend() -> Tensor:
        return largest().lerp(average(), blend_factor)

    return choose(
        type, {"MAX": largest, "AVERAGE": average, "MAX_AVERAGE_BLEND": blend}
    )()
