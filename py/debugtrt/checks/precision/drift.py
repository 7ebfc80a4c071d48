"""How far a tensor is from its float32 counterpart."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

LOW_PRECISION = frozenset({torch.float16, torch.bfloat16})
# A tensor whose error is above this share of its scale has no reliable digit. Rounding alone gives
# a whole model about 0.003 in float16, and 0.03 in bfloat16.
RUINED = 0.1
# Beyond this a float32 value is a mask or a clamp's bound, whose size does not matter.
_ENDLESS = 1e30
_CHUNK = (
    1 << 20
)  # elements at a time, so that a large tensor needs no large temporaries


@dataclass(frozen=True)
class Drift:
    error: float = 0.0  # the largest; infinite if an element is not finite
    # The error relative to the largest value or to the norm, whichever is worse.
    share: float = 0.0
    least: float = 0.0  # of the float32 values
    most: float = 0.0
    infinite: int = 0  # how many elements are NaN or infinite, but finite in float32
    only_negative: bool = False  # whether those are all -inf, as in a mask
    # How many elements became 0 because they are too small for float16.
    flushed: int = 0
    is_partial: bool = False  # whether `least` and `most` leave out a mask's values

    @property
    def peak(self) -> float:
        return max(-self.least, self.most)


def drift(tested: torch.Tensor, reference: torch.Tensor) -> Drift:
    if not reference.numel() or reference.is_complex():
        return Drift()
    if not reference.is_floating_point():
        gap = float((tested.double() - reference.double()).abs().max())
        return Drift(
            gap, float(gap > 0), float(reference.min()), float(reference.max())
        )
    smallest = torch.finfo(torch.float16).tiny * torch.finfo(torch.float16).eps
    least, most, error = math.inf, -math.inf, 0.0
    error_norm = norm = 0.0
    infinite = negative = flushed = 0
    is_partial = False
    chunks = (tensor.reshape(-1).split(_CHUNK) for tensor in (tested, reference))
    for got, want in zip(*chunks, strict=True):
        got, want = got.float(), want.float()
        size = want.abs()
        if not size.max() < _ENDLESS:  # also true if there is a NaN
            is_partial, counted = True, size < _ENDLESS
            got, want, size = got[counted], want[counted], size[counted]
            if not want.numel():
                continue
        least, most = min(least, float(want.min())), max(most, float(want.max()))
        gaps = (got - want).abs_()
        if not math.isfinite(worst := float(gaps.max())):
            infinite += int((~got.isfinite()).sum())
            negative += int(got.isneginf().sum())
            worst = math.inf
        error = max(error, worst)
        error_norm = math.hypot(error_norm, gaps.norm(dtype=torch.float64))
        norm = math.hypot(norm, want.norm(dtype=torch.float64))
        if size.min() < smallest:
            flushed += int(((got == 0) & (size > 0) & (size < smallest)).sum())
    if least > most:
        return Drift(is_partial=True)
    if infinite or (error and not norm):
        share = math.inf
    else:
        share = error and max(error / max(-least, most), error_norm / norm)
    only_negative = 0 < infinite == negative
    return Drift(
        error, share, least, most, infinite, only_negative, flushed, is_partial
    )
