"""Whether two values agree, and by how much they don't."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from ..._hook_api import brief

# dtype: (rtol, the least atol), from the most precise to the least.
_DEFAULTS = {
    torch.float64: (1e-7, 1e-9),
    torch.float32: (1e-4, 1e-5),
    torch.float16: (1e-2, 1e-3),
    torch.bfloat16: (5e-2, 1e-2),
}


def coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    """The least precise float type among `dtypes`. Types of 8 bits count as bfloat16."""
    real = (dtype.to_real() if dtype.is_complex else dtype for dtype in dtypes)
    floats = [
        d if d in _DEFAULTS else torch.bfloat16 for d in real if d.is_floating_point
    ]
    return max(floats, key=list(_DEFAULTS).index, default=torch.float64)


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    precision: torch.dtype = torch.float64  # the coarsest that the graph computes in
    recast: bool = False  # whether a value may come back in another dtype of its kind

    def bounds(self, expected: torch.Tensor) -> tuple[float, float]:
        """(rtol, atol). Rounding errors grow with a tensor's scale, so atol does too."""
        if not (expected.is_floating_point() or expected.is_complex()):
            return 0.0, 0.0
        rtol, floor = _DEFAULTS[coarsest([self.precision, expected.dtype])]
        rtol = rtol if self.rtol is None else self.rtol
        if self.atol is not None:
            return rtol, self.atol
        sizes = _wide(expected).abs().flatten()
        # An attention mask holds its dtype's lowest number, which is no measure of scale.
        sizes = sizes[(sizes > 0) & (sizes < torch.finfo(expected.dtype).max / 2)]
        return rtol, max(floor, rtol * sizes.median().item() if len(sizes) else 0.0)


@dataclass(frozen=True)
class Difference:
    """The errors are the largest among the elements out of tolerance, and may be inf."""

    text: str
    absolute: float | None = None
    relative: float | None = None
    rtol: float | None = None
    atol: float | None = None


def difference(expected: Any, actual: Any, tolerance: Tolerance) -> Difference | None:
    """None if `actual` agrees with `expected`. NaN agrees with NaN, and inf with inf."""
    if isinstance(expected, (list, tuple)) and isinstance(actual, (list, tuple)):
        if len(expected) != len(actual):
            return Difference(f"{len(actual)} values in place of {len(expected)}")
        pairs = zip(expected, actual, strict=True)
        return next(filter(None, (difference(e, a, tolerance) for e, a in pairs)), None)
    want, got = _as_tensor(expected), _as_tensor(actual)
    other = Difference(f"{brief(actual)} in place of {brief(expected)}")
    if want is None or got is None:
        return None if brief(expected) == brief(actual) else other
    if not (isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor)):
        if got.numel() != want.numel():
            return other
        got = got.reshape(want.shape)  # an engine gives a number as a tensor
    else:
        if is_unpacked(want, got):
            want = torch.view_as_real(want.resolve_conj())
        same_kind = _kind(want) == _kind(got) and tolerance.recast
        if want.shape != got.shape or not (want.dtype == got.dtype or same_kind):
            return other
    return _by_element(want, got.to(want.device), tolerance)


def is_unpacked(expected: Any, actual: Any) -> bool:
    """Whether a complex tensor has become pairs of reals, as complex lowering makes it."""
    return (
        isinstance(expected, torch.Tensor)
        and isinstance(actual, torch.Tensor)
        and expected.is_complex()
        and actual.is_floating_point()
        and actual.shape == (*expected.shape, 2)
    )


def _by_element(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance
) -> Difference | None:
    want, got = _wide(expected), _wide(actual)
    unequal = (want != got) & ~(want.isnan() & got.isnan())
    if not unequal.any():
        return None
    rtol, atol = tolerance.bounds(expected)
    want, got = want[unequal], got[unequal]
    error = (got - want).abs().double().nan_to_num(math.inf, math.inf)
    wrong = error.isinf() | (error > atol + rtol * want.abs())
    if not wrong.any():
        return None
    absolute = error[wrong].max().item()
    relative = (error / want.abs())[wrong].nan_to_num(math.inf, math.inf).max().item()
    text = (
        f"absolute error {absolute:.3g}, relative error {relative:.3g}, "
        f"in {int(wrong.sum())} of {expected.numel()} elements"
    )
    if special := int(error.isinf().sum()):
        text += f" ({special} with NaN or infinity)"
    return Difference(text, absolute, relative, rtol, atol)


def _as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value if value.layout is torch.strided else value.to_dense()
    if isinstance(value, (bool, int, float, complex)):
        return torch.tensor(value)
    return None


def _kind(tensor: torch.Tensor) -> tuple[bool, bool]:
    return tensor.is_floating_point(), tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """Integers stay integers: a double can't tell large ones apart."""
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor.long()
