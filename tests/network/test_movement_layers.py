"""Conformance of the layers that move elements. Expected values are worked out by hand."""

import pytest
import torch

from debugtrt.network.errors import UndefinedResult
from network.building import check, f32, i32, out, run, trt

X = f32([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"first_transpose": (1, 0)}, [[1, 4], [2, 5], [3, 6]]),
        ({"first_transpose": (1, 0), "reshape_dims": (-1,)}, [1, 4, 2, 5, 3, 6]),
        ({"reshape_dims": (3, 2), "second_transpose": (1, 0)}, [[1, 3, 5], [2, 4, 6]]),
        ({"reshape_dims": (0, 1, -1)}, [[[1, 2, 3]], [[4, 5, 6]]]),
    ],
)
def test_shuffle(attributes, expected):
    check(lambda net, x: out(net.add_shuffle(x), **attributes), [X], expected)


def test_shuffle_to_a_shape_that_is_an_input():
    def build(net, x, shape):
        return out(net.add_shuffle(x), (1, shape), zero_is_placeholder=False)

    check(build, [X, i32([1, 6])], [[1, 2, 3, 4, 5, 6]])
    assert run(build, torch.ones(2, 0), i32([0, 5])).shape == (0, 5)
    with pytest.raises(UndefinedResult, match=r"reshapes \(2, 3\) to \(4, -1\)"):
        run(build, X, i32([4, -1]))


def test_squeeze_and_unsqueeze():
    def build(net, x):
        more = out(net.add_unsqueeze(x, net.constant(i32([0, -1]))))
        return more, out(net.add_squeeze(more, net.constant(i32([0]))))

    assert [y.shape for y in run(build, X)] == [(1, 2, 3, 1), (2, 3, 1)]


def test_concatenation():
    def build(net, *parts):
        return out(net.add_concatenation(parts), axis=1)

    check(build, [X, f32([[7], [8]])], [[1, 2, 3, 7], [4, 5, 6, 8]])
    with pytest.raises(UndefinedResult, match="joins shapes"):
        run(build, X, f32([[7]]), dynamic=True)


@pytest.mark.parametrize(
    ("start", "size", "stride", "expected"),
    [
        ((1, 0), (1, 2), (1, 2), [[4, 6]]),
        ((1, 2), (2, 3), (-1, -1), [[6, 5, 4], [3, 2, 1]]),
        ((0, 1), (2, 3), (1, 0), [[2, 2, 2], [5, 5, 5]]),
        ((0, 9), (2, 0), (1, 1), [[], []]),
    ],
)
def test_slice(start, size, stride, expected):
    def by_inputs(net, x, *cut):
        return out(net.add_slice(x, (), (), ()), *enumerate(cut, 1))

    check(lambda net, x: out(net.add_slice(x, start, size, stride)), [X], expected)
    check(by_inputs, [X, i32(start), i32(size), i32(stride)], expected)


def test_slice_of_some_axes():
    check(
        lambda n, x: out(n.add_slice(x, [1], [2], [1]), axes=[1]), [X], [[2, 3], [5, 6]]
    )


@pytest.mark.parametrize("mode", trt.SampleMode.__members__)
def test_slice_out_of_bounds(mode):
    def build(net, x):
        fill = [(4, net.constant(f32(9)))] if mode == "FILL" else []
        layer = net.add_slice(x, [-3], [8], [1])
        return out(layer, *fill, mode=getattr(trt.SampleMode, mode))

    expected = {
        "WRAP": [1, 2, 3, 1, 2, 3, 1, 2],
        "CLAMP": [1, 1, 1, 1, 2, 3, 3, 3],
        "FILL": [9, 9, 9, 1, 2, 3, 9, 9],
        "REFLECT": [2, 3, 2, 1, 2, 3, 2, 1],
    }
    if mode != "STRICT_BOUNDS":
        check(build, [X[0]], expected[mode])


def test_a_strict_slice_out_of_bounds_is_a_fault_and_not_a_number():
    with pytest.raises(
        UndefinedResult, match="0 to 4 of axis 0, which has 3"
    ) as caught:
        run(lambda net, x: out(net.add_slice(x, [0], [5], [1])), X[0], dynamic=True)
    assert caught.value.layer.type == "SLICE"


def test_padding():
    def build(net, x):
        return out(net.add_padding_nd(x, (1, -1), (0, 1)))

    check(build, [X[None, None]], [[[[0, 0, 0], [2, 3, 0], [5, 6, 0]]]])


def test_reverse_sequence():
    def build(net, x, lengths):
        return out(net.add_reverse_sequence(x, lengths), batch_axis=0, sequence_axis=1)

    check(build, [X, i32([2, 3])], [[2, 1, 3], [6, 5, 4]])


@pytest.mark.parametrize(
    ("mode", "attributes", "indices", "expected"),
    [
        ("DEFAULT", {"axis": 1}, [[2, 0]], [[[3, 1]], [[6, 4]]]),
        ("DEFAULT", {"axis": 0}, -1, [4, 5, 6]),
        ("DEFAULT", {"axis": 1}, [3, 1, -4], [[0, 2, 0], [0, 5, 0]]),  # zero beyond it
        ("DEFAULT", {"axis": 1, "num_elementwise_dims": 1}, [[2], [0]], [[3], [4]]),
        ("ELEMENT", {"axis": 1}, [[2, 2], [0, 7]], [[3, 3], [4, 0]]),
        ("ELEMENT", {"axis": 0}, [[1, 0]], [[4, 2]]),
        ("ND", {}, [[1, 2], [0, 0], [2, 0]], [6, 1, 0]),
        ("ND", {}, [[1]], [[4, 5, 6]]),
    ],
)
def test_gather(mode, attributes, indices, expected):
    def build(net, x, indices):
        layer = net.add_gather_v2(x, indices, getattr(trt.GatherMode, mode))
        return out(layer, **attributes)

    check(build, [X, i32(indices)], expected)


def test_a_negative_index_into_a_dynamic_axis_is_undefined():
    with pytest.raises(UndefinedResult, match="negative index for axis 0"):
        run(lambda n, x, i: out(n.add_gather(x, i, 0)), X, i32([-1]), dynamic=True)


@pytest.mark.parametrize(
    ("mode", "indices", "updates", "expected"),
    [
        ("ELEMENT", [[2], [0]], [[8], [9]], [[1, 2, 8], [9, 5, 6]]),
        ("ND", [[1, 2], [0, 0]], [8, 9], [[9, 2, 3], [4, 5, 8]]),
        ("ND", [[1]], [[7, 8, 9]], [[1, 2, 3], [7, 8, 9]]),
    ],
)
def test_scatter(mode, indices, updates, expected):
    def build(net, *inputs):
        layer = net.add_scatter(*inputs, getattr(trt.ScatterMode, mode))
        return out(layer, axis=1) if mode == "ELEMENT" else out(layer)

    data = X.clone()
    check(build, [data, i32(indices), f32(updates)], expected)
    assert torch.equal(data, X)
    with pytest.raises(UndefinedResult, match="writes outside"):
        run(build, X, i32(indices) + 3, f32(updates))


def test_non_zero_has_a_size_that_depends_on_data():
    def build(net, x):
        found = out(net.add_non_zero(x))
        return found, out(net.add_shape(found))

    expected = i32([[0, 1, 1], [1, 0, 2]]), torch.tensor([2, 3])
    check(build, [f32([[0, 5, 0], [1, 0, 2]])], expected)


def test_one_hot():
    def build(net, indices, values):
        return out(net.add_one_hot(indices, values, net.constant(i32(3)), 0))

    check(build, [i32([2, 0]), f32([-1, 5])], [[-1, 5], [-1, -1], [5, -1]])
