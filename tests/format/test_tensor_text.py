import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from debugtrt.format.tensor_text import without_values

MARK = "424"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (torch.full((1, 2, 10, 32), 0.4242), "tensor(<(1, 2, 10, 32)@float32>)"),
        (torch.tensor(0.4242), "tensor(<()@float32>)"),
        (torch.tensor([4242, -1]), "tensor(<(2,)@int64>)"),
        (torch.ones(2, 1, dtype=torch.bool), "tensor(<(2, 1)@bool>)"),
        (torch.tensor([1 + 2j, 3j]), "tensor(<(2,)@complex64>)"),
        (torch.tensor([torch.nan, -torch.inf, 1e-9]), "tensor(<(3,)@float32>)"),
        (torch.ones(2).half(), "tensor(<(2,)@float16>, dtype=torch.float16)"),
        (torch.ones(50, 50), "tensor(<(?, ?)@float32>)"),
        (np.ones((2, 3)), "array(<(2, 3)@float64>)"),
    ],
)
def test_values_become_shape_and_dtype(value, expected):
    assert without_values(f"got {value!r}, sadly") == f"got {expected}, sadly"


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from([1, 2, 7, 40]), min_size=1, max_size=3),
    st.sampled_from([0.4242, -0.4242, 4.2424e-9, 424242424.0]),
    st.sampled_from(
        [
            repr,
            lambda t: repr(torch.nn.Parameter(t)),
            lambda t: repr(t.to_sparse()),
            lambda t: repr(t.numpy()),
            lambda t: repr(KeyError(repr(t))),
            lambda t: repr(t.flatten()[0].numpy()[()]),
            lambda t: str(t.numpy()),
            lambda t: str(t.expand(9, *t.shape).tolist()[:9]) if t.numel() < 99 else "",
        ]
    ),
    st.sampled_from([None, 60, 300]),
)
def test_no_spelling_lets_a_value_through(shape, value, spell, cut):
    text = spell(torch.full(shape, value))[:cut]
    assert MARK not in without_values(text).replace(".", "")


@pytest.mark.parametrize(
    "text",
    [
        "filterWeightsBFloat16-{0.4242, -4.242e-05, ...}(bf16[16,8,2,2][32",
        "indices-{4242, 7}(i32[2]",
        "bias-{0.4242, 0.424)",
        "__mye5_const-0.4242F:(f32[][]so[], mem_prop=0)",
    ],
)
def test_tensorrts_dumps(text):
    assert MARK not in without_values(text)


@pytest.mark.parametrize(
    "text",
    [
        "shape [1, 3, 224, 224] is invalid for torch.Size([2, 8])",
        "[RELU]-[aten_ops.relu.default]-[0/relu]_output-(bf16[1,16,9,9][]so[])",
        "[type.cpp:186: infer_type] axes {1, 3}, s77[2..16], scales [2.0, 0.5]",
        "FakeTensor(..., size=(2, 3)), x[0], to_tensor(3), [-1,4] != [3,4]",
    ],
)
def test_other_text_stays(text):
    assert without_values(text) == text
