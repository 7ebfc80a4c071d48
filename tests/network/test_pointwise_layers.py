"""Conformance. Expected values are literals, or the header's formulas in plain Python."""

import math

import pytest
import torch

from debugtrt.network.errors import UndefinedResult
from network.building import check, f32, i32, out, run, trt

A, B = 0.25, 1.5  # alpha and beta
ACTIVATIONS = {
    "RELU": lambda x: max(x, 0),
    "SIGMOID": lambda x: 1 / (1 + math.exp(-x)),
    "TANH": math.tanh,
    "LEAKY_RELU": lambda x: x if x >= 0 else A * x,
    "ELU": lambda x: x if x >= 0 else A * (math.exp(x) - 1),
    "SELU": lambda x: B * x if x > 0 else B * (A * math.exp(x) - A),
    "SOFTSIGN": lambda x: x / (1 + abs(x)),
    "SOFTPLUS": lambda x: A * math.log(math.exp(B * x) + 1),
    "CLIP": lambda x: max(A, min(B, x)),
    "HARD_SIGMOID": lambda x: max(0, min(1, A * x + B)),
    "SCALED_TANH": lambda x: A * math.tanh(B * x),
    "THRESHOLDED_RELU": lambda x: x if x > A else 0,
    "GELU_ERF": lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))),
    "GELU_TANH": lambda x: (
        x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (0.044715 * x**3 + x)))
    ),
}
# (input, output) where `math` has no function of the name, or another domain is needed.
UNARY = {
    "RECIP": ([4.0, -0.5], [0.25, -2]),
    "ABS": ([-3, 2], [3, 2]),
    "NEG": ([-3.0, 2], [3, -2]),
    "ACOSH": ([1.0, math.cosh(2)], [0, 2]),
    "NOT": ([True, False], [False, True]),
    "SIGN": ([-3.0, 0, 2], [-1, 0, 1]),
    "ROUND": ([0.5, 1.5, 2.5, -1.5, 1.4], [0, 2, 2, -2, 1]),
    "ISINF": ([-math.inf, math.nan, 1], [True, False, False]),
    "ISNAN": ([-math.inf, math.nan, 1], [False, True, False]),
}
# Of [7, -7, 2] and [2, 2, 2]; the logical ones of [T, T, F] and [T, F, F].
BINARY = {
    "SUM": [9, -5, 4],
    "SUB": [5, -9, 0],
    "PROD": [14, -14, 4],
    "DIV": [3.5, -3.5, 1],
    "FLOOR_DIV": [3, -4, 1],
    "POW": [49, 49, 4],
    "MAX": [7, 2, 2],
    "MIN": [2, -7, 2],
    "EQUAL": [False, False, True],
    "GREATER": [True, False, False],
    "LESS": [False, True, False],
    "AND": [True, False, False],
    "OR": [True, True, False],
    "XOR": [False, True, False],
}


@pytest.mark.parametrize("kind", trt.ActivationType.__members__)
def test_activation(kind):
    def build(net, x):
        layer = net.add_activation(x, getattr(trt.ActivationType, kind))
        return out(layer, alpha=A, beta=B)

    points = [-7, -3, -0.5, 0, 0.25, 0.5, 2]
    check(build, [f32(points)], [ACTIVATIONS[kind](x) for x in points])


@pytest.mark.parametrize("op", trt.UnaryOperation.__members__)
def test_unary(op):
    points = [0.25, 0.75]
    given, expected = UNARY.get(op) or (
        points,
        [getattr(math, op.lower())(x) for x in points],
    )
    operation = getattr(trt.UnaryOperation, op)
    check(
        lambda net, x: out(net.add_unary(x, operation)), [torch.tensor(given)], expected
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", trt.ElementWiseOperation.__members__)
def test_elementwise(op, dtype):
    inputs = [torch.tensor(x, dtype=dtype) for x in ([7, -7, 2], [2])]
    if op in ("AND", "OR", "XOR"):
        inputs = [torch.tensor([True, True, False]), torch.tensor([True, False, False])]
    check(lambda net, a, b: net.binary(op, a, b), inputs, BINARY[op])


@pytest.mark.parametrize(("op", "expected"), [("DIV", [3, -3]), ("FLOOR_DIV", [3, -4])])
def test_integer_division(op, expected):
    def build(net, a, b):
        return net.binary(op, a, b)

    check(build, [i32([7, -7]), i32([2])], i32(expected))
    with pytest.raises(UndefinedResult, match="by zero"):
        run(build, i32([7, -7]), i32([0]))
    with pytest.raises(UndefinedResult, match="overflows"):
        run(build, i32([-(2**31)]), i32([-1]))


def test_sizes_that_turn_out_not_to_broadcast_are_undefined():
    with pytest.raises(UndefinedResult, match=r"\(2,\) and \(3,\) don't broadcast"):
        run(
            lambda n, a, b: n.binary("SUM", a, b),
            torch.ones(2),
            torch.ones(3),
            dynamic=True,
        )


def test_a_half_layer_computes_wide_and_rounds_its_output():
    def mean_and_square(net, x):
        mean = out(net.add_reduce(x, trt.ReduceOperation.AVG, 1, False))
        return mean, net.binary("PROD", mean, mean)

    mean, square = run(mean_and_square, torch.full([4], 60000, dtype=torch.float16))
    assert (mean.item(), square.item(), mean.dtype) == (60000, math.inf, torch.float16)


def test_parametric_relu():
    inputs = [f32([[-2, 2], [-2, 2]]), f32([[0.5], [3]])]
    check(lambda n, x, a: out(n.add_parametric_relu(x, a)), inputs, [[-1, 2], [-6, 2]])


def test_select():
    inputs = [torch.tensor([[True], [False]]), i32([[1, 2]]), i32([[9]])]
    check(lambda net, *xs: out(net.add_select(*xs)), inputs, [[1, 2], [9, 9]])


@pytest.mark.parametrize(
    ("mode", "scale", "expected"),
    [
        ("UNIFORM", [2], [9, 25, 49, 81]),
        ("CHANNEL", [2, 1], [9, 25, 16, 25]),
        ("ELEMENTWISE", [2, 1, 0, 1], [9, 9, 1, 25]),
    ],
)
def test_scale(mode, scale, expected):
    def build(net, x):
        shift, power = f32([1] * len(scale)), f32([2] * len(scale))
        weights = map(net.weights, (shift, f32(scale), power))
        return out(net.add_scale_nd(x, getattr(trt.ScaleMode, mode), *weights, 1))

    check(build, [f32([1, 2, 3, 4]).view(1, 2, 1, 2)], f32(expected).view(1, 2, 1, 2))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (trt.int32, i32([1, -1, 0, 257])),
        (trt.bool, torch.tensor([True, True, False, True])),
        (trt.bfloat16, torch.tensor([1.75, -1.75, 0, 256], dtype=torch.bfloat16)),
    ],
)
def test_cast(kind, expected):
    check(lambda n, x: out(n.add_cast(x, kind)), [f32([1.75, -1.75, 0, 257])], expected)


def test_identity():
    check(lambda net, x: out(net.add_identity(x)), [i32([1, 2])], i32([1, 2]))


def test_assertion():
    def build(net, x):
        rows = out(net.add_shape(x))
        few = net.binary("LESS", rows, net.constant(torch.tensor([3])))
        net.add_assertion(few, "too many rows")
        return out(net.add_identity(x))

    check(build, [f32([1, 2])], [1, 2], dynamic=True)
    with pytest.raises(UndefinedResult, match="too many rows"):
        run(build, f32([1, 2, 3]), dynamic=True)


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        torch.float16,
        torch.bfloat16,
        torch.int32,
        torch.int64,
        torch.bool,
    ],
)
def test_constant(dtype):
    first, second = torch.tensor([[1, 0], [0, 1]]).to(dtype)
    check(lambda net: (net.constant(first), net.constant(second)), [], (first, second))


def test_shape():
    x = torch.ones(2, 0, 3)
    check(
        lambda net, x: out(net.add_shape(x)), [x], torch.tensor([2, 0, 3]), dynamic=True
    )


def test_linspace_fill():
    def by_attributes(net):
        layer = net.add_fill([3], trt.FillOperation.LINSPACE, trt.float32)
        return out(layer, alpha=1.0, beta=0.5)

    def by_inputs(net, shape, start, steps):
        layer = net.add_fill([], trt.FillOperation.LINSPACE, trt.int64)
        return out(layer, (0, shape), (1, start), (2, steps))

    check(by_attributes, [], [1, 1.5, 2])
    big = 2**60 + 1  # more than a float64 holds
    inputs = [i32([2, 2]), torch.tensor(big), torch.tensor([100, 10])]
    assert run(by_inputs, *inputs).tolist() == [[big, big + 10], [big + 100, big + 110]]


@pytest.mark.parametrize(
    ("operation", "mean", "deviation"),
    [("RANDOM_UNIFORM", 3, 2 / math.sqrt(12)), ("RANDOM_NORMAL", 2, 4)],
)
def test_random_fill_draws_anew_and_leaves_the_seed_alone(operation, mean, deviation):
    def build(net):
        kind = getattr(trt.FillOperation, operation)
        return out(net.add_fill([100_000], kind, trt.float32), alpha=2.0, beta=4.0)

    state = torch.get_rng_state()
    first, second = run(build), run(build)
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), rel=0.1)
