import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from debugtrt.checks.verify.comparison import Tolerance, difference
from debugtrt.checks.verify.fingerprint import fingerprint

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.complex64]
SPECIAL = [math.nan, math.inf, -math.inf, 1.0]


@quick
@given(st.lists(st.floats(width=32)), st.sampled_from(DTYPES))
def test_every_tensor_agrees_with_itself(numbers, dtype):
    tensor = torch.tensor(numbers).to(dtype)
    assert difference(tensor, tensor.clone(), Tolerance(0, 0)) is None


@pytest.mark.parametrize("expected", SPECIAL)
@pytest.mark.parametrize("actual", SPECIAL)
def test_no_tolerance_excuses_nan_or_infinity(expected, actual):
    found = difference(
        torch.tensor([expected]), torch.tensor([actual]), Tolerance(1e9, 1e9)
    )
    assert (found is None) == (str(expected) == str(actual))


def test_rounding_is_judged_by_the_scale_of_the_tensor_and_not_of_its_mask():
    large = torch.tensor([1e4, -2e4, 3e4, 0.0])
    assert difference(large, large + 0.01, Tolerance()) is None
    lowest = torch.finfo(torch.float32).min
    masked = torch.tensor([lowest, lowest, lowest, 1.0])
    assert difference(masked, masked + 0.01, Tolerance()).absolute == pytest.approx(
        0.01
    )


def test_shape_and_dtype_count():
    ones = torch.ones(2, 1)
    assert (
        "(2,)@float32 in place of (2, 1)"
        in difference(ones, ones[:, 0], Tolerance()).text
    )
    assert difference(ones, ones.half(), Tolerance())
    assert not difference(ones, ones.half(), Tolerance(recast=True))
    assert difference(ones, ones.long(), Tolerance(recast=True))


@quick
@given(st.integers(2, 700), st.data(), st.sampled_from([*DTYPES, torch.int8]))
def test_fingerprint_notices_an_edit_or_a_swap_through_data(size, data, dtype):
    tensor = (torch.arange(size) % 101 + 1).to(dtype)
    i, j = (data.draw(st.integers(0, size - 1)) for _ in range(2))
    before = fingerprint(tensor)
    assert fingerprint(tensor.clone()) == before
    if tensor[i] == tensor[j]:
        tensor.data[i] = 0
    else:
        tensor.data[[i, j]] = tensor[[j, i]]
    assert fingerprint(tensor) != before
