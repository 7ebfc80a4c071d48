"""Whether two values agree, and by how much they don't."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...format.python_values import without_python_values
from ...graphs.hook_api import brief

# dtype: (rtol, the least atol for a tensor of ordinary size), from the most precise.
_DEFAULTS = {
    torch.float64: (1e-7, 1e-9),
    torch.float32: (1e-4, 1e-5),
    torch.float16: (1e-2, 1e-3),
    torch.bfloat16: (5e-2, 1e-2),
}
# How many elements to compare at a time, since a comparison makes several copies in float64.
_CHUNK = 1 << 18
_SAMPLE = 1 << 14  # elements from which a tensor's scale is taken
_SHOWN = 4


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

    @property
    def is_set_by_user(self) -> bool:
        """Whether the user set a tolerance. If so, no larger difference is excused as rounding."""
        return self.rtol is not None or self.atol is not None

    def for_graph(
        self, dtypes: Collection[torch.dtype], truncate_double: bool
    ) -> Tolerance:
        """The tolerance for values that were computed in these dtypes."""
        truncated = truncate_double and bool(
            {torch.float64, torch.complex128} & {*dtypes}
        )
        precision = coarsest([*dtypes, torch.float32] if truncated else dtypes)
        return replace(self, precision=precision, recast=truncated)

    def bounds(self, expected: torch.Tensor) -> tuple[float, float]:
        """(rtol, atol). Rounding errors grow with a tensor's scale, so atol does too."""
        if not (expected.is_floating_point() or expected.is_complex()):
            return 0.0, 0.0
        rtol, floor = _DEFAULTS[coarsest([self.precision, expected.dtype])]
        rtol = rtol if self.rtol is None else self.rtol
        if self.atol is not None:
            return rtol, self.atol
        # A sample will do. Its stride is odd, so as not to pick the same few columns.
        sizes = _wide(expected.flatten()[:: expected.numel() // _SAMPLE * 2 + 1]).abs()
        # Leave out the dtype's lowest number, which attention masks hold and which would distort
        # the scale.
        sizes = sizes[(sizes > 0) & (sizes < torch.finfo(expected.dtype).max / 2)]
        if not len(sizes):  # all zeros, so there is no scale
            return rtol, floor
        # Small values, such as many probabilities, get a smaller floor. But atol is never less
        # than the step between the dtype's smallest numbers.
        limits = torch.finfo(coarsest([self.precision, expected.dtype]))
        floor = min(floor, rtol * sizes.square().mean().sqrt().item())
        return rtol, max(
            floor, 2 * limits.tiny * limits.eps, rtol * sizes.median().item()
        )


@dataclass(frozen=True)
class Difference:
    """How two values differ. The errors are the largest out of tolerance, and may be inf."""

    text: str
    absolute: float | None = None
    relative: float | None = None
    rtol: float | None = None
    atol: float | None = None
    right: str | None = None  # the first few wrong elements, as they should be
    wrong: str | None = None  # the same elements, as they are
    non_finite: bool = False  # whether NaN or infinity is among the differences
    public: str | None = None  # the part of `text` that reveals none of the values


def difference(expected: Any, actual: Any, tolerance: Tolerance) -> Difference | None:
    """None if `actual` agrees with `expected`. NaN agrees with NaN, and inf with inf."""
    if isinstance(expected, (list, tuple)) and isinstance(actual, (list, tuple)):
        if len(expected) != len(actual):
            return Difference(f"{len(actual)} values in place of {len(expected)}")
        pairs = zip(expected, actual, strict=True)
        return next(filter(None, (difference(e, a, tolerance) for e, a in pairs)), None)
    want, got = _as_tensor(expected), _as_tensor(actual)
    right, wrong = brief(expected), brief(actual)
    text = f"{wrong} in place of {right}"
    other = Difference(
        text, right=right, wrong=wrong, public=without_python_values(text)
    )
    if want is None or got is None:
        return None if right == wrong else other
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


def _is_plainly_close(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance
) -> bool:
    """A quick test that needs no float64 copy. Most values agree closely enough to pass it."""
    if expected.dtype != actual.dtype or expected.element_size() == 1:
        return False
    if torch.equal(expected, actual):
        return True
    if expected.dtype is not torch.float32:
        return False
    flat = (tensor.reshape(-1).split(_CHUNK) for tensor in (expected, actual))
    atol = tolerance.bounds(expected)[1]
    return all((a - b).abs_().max() <= atol for a, b in zip(*flat, strict=True))


def _by_element(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance
) -> Difference | None:
    if _is_plainly_close(expected, actual, tolerance):
        return None
    bounds = None
    absolute = relative = 0.0
    count = special = 0
    first: list[int] = []
    for start, (want, got) in chunks(expected, actual):
        unequal = (want != got) & ~(want.isnan() & got.isnan())
        if not unequal.any():
            continue
        rtol, atol = bounds = bounds or tolerance.bounds(expected)
        error = (got - want).abs().double().nan_to_num(math.inf, math.inf)
        wrong = unequal & (error.isinf() | (error > atol + rtol * want.abs()))
        if not wrong.any():
            continue
        error, size = error[wrong], want[wrong].abs()
        absolute = max(absolute, error.max().item())
        relative = max(
            relative, (error / size).nan_to_num(math.inf, math.inf).max().item()
        )
        count, special = count + len(error), special + int(error.isinf().sum())
        first += (start + wrong.nonzero()[: _SHOWN - len(first), 0]).tolist()
    if not count or bounds is None:
        return None
    extent = f"{count} of {expected.numel()} elements"
    if special:
        extent += f" ({special} with NaN or infinity)"
    text = f"absolute error {absolute:.3g}, relative error {relative:.3g}, in {extent}"
    places = [
        tuple(map(int, torch.unravel_index(torch.tensor(at), expected.shape)))
        for at in first
    ]
    at = (
        f"   at {', '.join(str(list(place)) for place in places)}"
        if expected.dim()
        else ""
    )
    shown = _elements(expected, places) + at, _elements(actual, places)
    return Difference(
        text, absolute, relative, *bounds, *shown, bool(special), f"{extent} differ"
    )


def _elements(tensor: torch.Tensor, places: list[tuple[int, ...]]) -> str:
    numbers = (tensor[place].item() for place in places)
    return ", ".join(
        f"{n:.6g}" if isinstance(n, (float, complex)) else str(n) for n in numbers
    )


def chunks(*tensors: torch.Tensor) -> Iterator[tuple[int, list[torch.Tensor]]]:
    """(position, the next stretch of each tensor), in the widest dtypes."""
    flat = [tensor.flatten() for tensor in tensors]
    for start in range(0, len(flat[0]), _CHUNK):
        yield start, [_wide(tensor[start : start + _CHUNK]).cpu() for tensor in flat]


def _as_tensor(value: Any) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value if value.layout is torch.strided else value.to_dense()
    if isinstance(value, (bool, int, float, complex)):
        return torch.tensor(value)
    return None


def _kind(tensor: torch.Tensor) -> tuple[bool, bool]:
    return tensor.is_floating_point(), tensor.is_complex()


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """Cast to the widest dtype. Integers stay integers, since a double rounds large ones."""
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor.long()
