"""Conformance of the layers that combine elements. Expected values are worked out by hand."""

import math

import pytest
import torch

from debugtrt.network.errors import UndefinedResult
from network.building import check, f32, i32, out, run, trt

X = f32([[1, 2, 3], [4, 5, 6]])
ROW = f32([1, 2, 3, 4, 5]).view(1, 1, 1, 5)
MODE = trt.PaddingMode


def row(values):
    return f32(values).view(1, 1, 1, -1)


@pytest.mark.parametrize(
    ("op", "expected", "of_nothing"),
    [
        ("SUM", [6, 15], 0),
        ("PROD", [6, 120], 1),
        ("MAX", [3, 6], -math.inf),
        ("MIN", [1, 4], math.inf),
        ("AVG", [2, 5], math.nan),
    ],
)
def test_reduce(op, expected, of_nothing):
    def reducing(axes, keep):
        operation = getattr(trt.ReduceOperation, op)
        return lambda net, x: out(net.add_reduce(x, operation, axes, keep))

    check(reducing(0b10, False), [X], expected)
    check(reducing(0b10, False), [X.int()], i32(expected))
    check(reducing(0b101, True), [X[None]], [[[value] for value in expected]])
    check(reducing(0b10, False), [torch.ones(1, 0)], [of_nothing])


@pytest.mark.parametrize(
    ("exclusive", "reverse", "expected"),
    [
        (False, False, [1, 3, 6]),
        (True, False, [0, 1, 3]),
        (False, True, [6, 5, 3]),
        (True, True, [5, 3, 0]),
    ],
)
def test_cumulative(exclusive, reverse, expected):
    def build(net, x):
        axis, op = net.constant(i32(1)), trt.CumulativeOperation.SUM
        return out(net.add_cumulative(x, axis, op, exclusive, reverse))

    check(build, [i32([[1, 2, 3]])], i32([expected]))


def test_top_k():
    def build(net, x, k):
        largest = net.add_topk(x, trt.TopKOperation.MAX, 2, 0b10)
        smallest = net.add_topk(x, trt.TopKOperation.MIN, 1, 0b10)
        return out(largest), largest.get_output(1), out(smallest, (1, k))

    x = f32([[3, 9, 1, 5]])
    check(build, [x, i32(3)], (f32([[9, 5]]), i32([[1, 3]]), f32([[1, 3, 5]])))
    with pytest.raises(UndefinedResult, match="top 5 of 4"):
        run(build, x, i32(5))


def test_softmax():
    x = f32([[1, 2], [3, 2]]).log()
    check(
        lambda n, x: out(n.add_softmax(x), axes=0b01), [x], [[0.25, 0.5], [0.75, 0.5]]
    )


def test_ragged_softmax():
    inputs = [f32([[[1, 3, 9]]]).log(), i32([[[2]]])]
    check(
        lambda net, *xs: out(net.add_ragged_softmax(*xs)), inputs, [[[0.25, 0.75, 0]]]
    )


def test_normalization():
    def layer_norm(net, *inputs):
        return out(net.add_normalization(*inputs, 0b10), epsilon=3)

    def group_norm(net, *inputs):
        return out(net.add_normalization(*inputs, 0b100), epsilon=3, num_groups=2)

    # Each pair has a variance of 1, so it is centred and then halved.
    check(layer_norm, [f32([[1, 3]]), f32([[2, 4]]), f32([[0, 10]])], [[-1, 12]])
    inputs = [f32(x).view(1, -1, 1) for x in ([1, 3, 7, 5], [2, 4], [0, 10])]
    check(group_norm, inputs, [[[-1], [1], [12], [8]]])


def test_local_response_normalization():
    x = f32([1, 2, 3]).view(1, 3, 1, 1)
    expected = f32([1 / 6, 2 / 15, 3 / 14]).view(1, 3, 1, 1)
    check(lambda net, x: out(net.add_lrn(x, 3, 3, 1, 1)), [x], expected)


@pytest.mark.parametrize(
    ("a", "op0", "b", "op1", "expected"),
    [
        (X, "NONE", X, "TRANSPOSE", [[14, 32], [32, 77]]),
        (X, "TRANSPOSE", f32([[1], [1]]), "NONE", [[5], [7], [9]]),
        (X, "NONE", f32([1, 0, 1]), "VECTOR", [4, 10]),
        (f32([1, 1]), "VECTOR", X, "NONE", [5, 7, 9]),
        (X, "VECTOR", X, "VECTOR", [14, 77]),
        (X[:, None], "NONE", torch.ones(1, 3, 1), "NONE", [[[6]], [[15]]]),
    ],
)
def test_matrix_multiply(a, op0, b, op1, expected):
    first, second = (getattr(trt.MatrixOperation, op) for op in (op0, op1))
    check(
        lambda n, a, b: out(n.add_matrix_multiply(a, first, b, second)),
        [a, b],
        expected,
    )


def test_einsum():
    check(lambda net, *xs: out(net.add_einsum(xs, "ij,ij->j")), [X, X], [17, 29, 45])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, [21, 32, 43, 54]),
        ({"stride_nd": (1, 2)}, [21, 43]),
        ({"dilation_nd": (1, 3)}, [41, 52]),
        ({"padding_nd": (0, 1)}, [10, 21, 32, 43, 54, 5]),
        ({"pre_padding": (0, 1)}, [10, 21, 32, 43, 54]),
        ({"padding_mode": MODE.SAME_UPPER}, [21, 32, 43, 54, 5]),
        ({"padding_mode": MODE.SAME_LOWER}, [10, 21, 32, 43, 54]),
        ({"padding_mode": MODE.EXPLICIT_ROUND_UP, "stride_nd": (1, 2)}, [21, 43, 5]),
    ],
)
def test_convolution(attributes, expected, dtype):
    def build(net, x):
        kernel = net.weights(f32([1, 10]).to(dtype))
        return out(net.add_convolution_nd(x, 1, (1, 2), kernel), **attributes)

    check(build, [ROW.to(dtype)], row(expected).to(dtype))


def test_grouped_convolution_whose_weights_are_inputs():
    def build(net, x, kernel, bias):
        layer = net.add_convolution_nd(x, 2, (1, 1), trt.Weights(), trt.Weights())
        return out(layer, (1, kernel), (2, bias), num_groups=2)

    inputs = [X.view(1, 2, 1, 3), f32([2, 3]).view(2, 1, 1, 1), f32([0, 100])]
    check(build, inputs, [[[[2, 4, 6]], [[112, 115, 118]]]])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, [101, 112, 120]),
        ({"stride_nd": (1, 2)}, [101, 110, 102, 120]),
        ({"dilation_nd": (1, 3)}, [101, 102, 100, 110, 120]),
        ({"pre_padding": (0, 1)}, [112, 120]),
        ({"padding_mode": MODE.SAME_UPPER}, [101, 112]),
    ],
)
def test_deconvolution(attributes, expected):
    def build(net, x):
        kernel, bias = net.weights(f32([1, 10])), net.weights(f32([100]))
        return out(net.add_deconvolution_nd(x, 1, (1, 2), kernel, bias), **attributes)

    check(build, [row([1, 2])], row(expected))


@pytest.mark.parametrize(
    ("kind", "attributes", "expected"),
    [
        ("MAX", {}, [-1, -3]),
        ("MAX", {"padding_nd": (0, 1)}, [-1, -2, -4]),
        ("MAX", {"padding_mode": MODE.EXPLICIT_ROUND_UP}, [-1, -3, -5]),
        ("AVERAGE", {"padding_nd": (0, 1)}, [-1, -2.5, -4.5]),
        (
            "AVERAGE",
            {"padding_nd": (0, 1), "average_count_excludes_padding": False},
            [-0.5, -2.5, -4.5],
        ),
        (
            "AVERAGE",  # what lies beyond the padding is never counted
            {
                "padding_mode": MODE.EXPLICIT_ROUND_UP,
                "average_count_excludes_padding": False,
            },
            [-1.5, -3.5, -5],
        ),
        ("MAX_AVERAGE_BLEND", {"blend_factor": 0.25}, [-1.125, -3.125]),
    ],
)
def test_pooling(kind, attributes, expected):
    def build(net, x):
        layer = net.add_pooling_nd(x, getattr(trt.PoolingType, kind), (1, 2))
        return out(layer, stride_nd=(1, 2), **attributes)

    check(build, [-ROW], row(expected))


@pytest.mark.parametrize(
    ("mode", "transformation", "attributes", "expected"),
    [
        ("NEAREST", "ASYMMETRIC", {"shape": (1, 1, 1, 4)}, [0, 0, 6, 12]),
        ("NEAREST", "ASYMMETRIC", {"scales": (1, 1, 1, 1.5)}, [0, 0, 6, 12]),
        ("LINEAR", "ASYMMETRIC", {"shape": (1, 1, 1, 4)}, [0, 4.5, 9, 12]),
        # The same sizes as above, but sampled by the scale.
        ("LINEAR", "ASYMMETRIC", {"scales": (1, 1, 1, 1.5)}, [0, 4, 8, 12]),
        ("LINEAR", "ALIGN_CORNERS", {"shape": (1, 1, 1, 5)}, [0, 3, 6, 9, 12]),
        ("LINEAR", "HALF_PIXEL", {"shape": (1, 1, 1, 2)}, [1.5, 10.5]),
        ("LINEAR", "HALF_PIXEL", {"shape": (1, 1, 1, 1)}, [6]),
        (
            "LINEAR",
            "HALF_PIXEL",
            {
                "shape": (1, 1, 1, 1),
                "selector_for_single_pixel": trt.ResizeSelector.UPPER,
            },
            [0],
        ),
        # Halfway, the four weights are (-3, 19, 19, -3) / 32.
        ("CUBIC", "ALIGN_CORNERS", {"shape": (1, 1, 1, 5)}, [0, 2.4375, 6, 9.5625, 12]),
        (
            "CUBIC",
            "ALIGN_CORNERS",
            {"shape": (1, 1, 1, 5), "exclude_outside": 1},
            [0, 78 / 35, 6, 342 / 35, 12],
        ),
    ],
)
def test_resize(mode, transformation, attributes, expected):
    def build(net, x):
        return out(
            net.add_resize(x),
            resize_mode=getattr(trt.InterpolationMode, mode),
            coordinate_transformation=getattr(
                trt.ResizeCoordinateTransformation, transformation
            ),
            **attributes,
        )

    check(build, [row([0, 6, 12])], row(expected))


@pytest.mark.parametrize("rounding", trt.ResizeRoundMode.__members__)
def test_resize_to_a_shape_that_is_an_input(rounding):
    def build(net, x, shape):
        mode = getattr(trt.ResizeRoundMode, rounding)
        return out(net.add_resize(x), (1, shape), nearest_rounding=mode)

    expected = {  # at 0, 0.75, 1.5 and 2.25
        "FLOOR": [0, 0, 1, 2],
        "CEIL": [0, 1, 2, 2],
        "HALF_UP": [0, 1, 2, 2],
        "HALF_DOWN": [0, 1, 1, 2],
    }
    check(build, [row([0, 1, 2]), i32([1, 1, 1, 4])], row(expected[rounding]))


@pytest.mark.parametrize(
    ("mode", "expected"), [("FILL", [3, 0]), ("CLAMP", [3, 6]), ("REFLECT", [3, 4])]
)
def test_grid_sample(mode, expected):
    def build(net, x, grid):
        return out(
            net.add_grid_sample(x, grid),
            interpolation_mode=trt.InterpolationMode.LINEAR,
            sample_mode=getattr(trt.SampleMode, mode),
            align_corners=True,
        )

    check(build, [row([2, 4, 6]), f32([[[[-0.5, 0], [2, 0]]]])], row(expected))
