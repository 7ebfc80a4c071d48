"""Conformance of attention, its cache and quantization, with values worked out by hand."""

import math

import pytest
import torch

from debugtrt.network.errors import UndefinedResult
from network.building import check, f32, i32, out, run, trt

SOFTMAX = trt.AttentionNormalizationOp.SOFTMAX


def tokens(values):
    return f32(values).view(1, 1, -1, 1)


# Each query scores the keys log(1), log(1) and log(2).
QKV = [tokens([1, 1]), tokens([1, 1, 2]).log(), tokens([4, 8, 16])]


@pytest.mark.parametrize(
    ("causal", "mask", "expected"),
    [
        (False, None, [11, 11]),
        (True, None, [4, 6]),
        (False, torch.tensor([[True, True, False], [False, False, True]]), [6, 16]),
        (False, f32([[0, 0, -math.log(2)], [-math.inf, 0, 0]]), [28 / 3, 40 / 3]),
    ],
)
def test_attention(causal, mask, expected):
    def build(net, query, key, value):
        attention = net.add_attention(query, key, value, SOFTMAX, causal)
        if mask is not None:
            attention.mask = net.constant(mask[None, None])
        return attention.get_output(0)

    check(build, QKV, tokens(expected))


@pytest.mark.skipif(not hasattr(trt, "CausalMaskKind"), reason="needs TensorRT-RTX 1.5")
def test_attention_that_is_causal_from_the_lower_right():
    def build(net, *inputs):
        kind = trt.CausalMaskKind.LOWER_RIGHT
        return net.add_attention_v2(*inputs, SOFTMAX, kind).get_output(0)

    check(build, QKV, tokens([6, 11]))


def test_neighbouring_heads_share_a_key_and_scores_are_not_scaled():
    def build(net, *inputs):
        return net.add_attention(*inputs, SOFTMAX, False).get_output(0)

    key = f32([[0, 0], [math.log(3), 0]]).expand(1, 2, 2, 2)
    value = f32([[0, 4], [8, 16]]).view(1, 2, 2, 1).expand(1, 2, 2, 2)
    result = run(build, torch.ones(1, 4, 1, 2), key, value)
    assert result[0, :, 0, 0].tolist() == pytest.approx([3, 3, 14, 14])


def test_attention_with_quantized_weights():
    def build(net, *inputs):
        attention = net.add_attention(*inputs, SOFTMAX, False)
        attention.normalization_quantize_to_type = trt.int8
        attention.normalization_quantize_scale = net.constant(f32(0.3))
        return attention.get_output(0)

    check(build, QKV, tokens([13.2, 13.2]))  # the weights become 0.3, 0.3 and 0.6


def test_kv_cache_update():
    def build(net, *inputs):
        return out(net.add_kv_cache_update(*inputs, trt.KVCacheMode.LINEAR))

    cache, update = torch.zeros(2, 1, 3, 1), f32([1, 2, 3, 4]).view(2, 1, 2, 1)
    expected = f32([1, 2, 0, 0, 3, 4]).view(2, 1, 3, 1)
    check(build, [cache, update, i32([0, 1])], expected)
    assert not cache.any()
    with pytest.raises(UndefinedResult, match="positions 2 to 3 of 3"):
        run(build, cache, update, i32([0, 2]))


@pytest.mark.parametrize(
    ("interleaved", "expected"),
    [(False, [-3, 2, 1, 4, 5, 6]), (True, [-2, 1, 3, 4, 5, 6])],
)
def test_rotary_embedding(interleaved, expected):
    def build(net, x, cos, sin, positions):
        return out(
            net.add_rotary_embedding(x, cos, sin, interleaved, 4), (3, positions)
        )

    # At position 1, the first pair makes a quarter turn and the second none.
    tables = [f32([[1, 1], [0, 1]]), f32([[0, 0], [1, 0]])]
    inputs = [f32([[[[1, 2, 3, 4, 5, 6]]]]), *tables, torch.tensor([[1]])]
    check(build, inputs, [[[expected]]])


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("int8", [0.5, 1.5, 2.5, -2.6, 300, -300], [0, 2, 2, -3, 127, -128]),
        ("int4", [0.5, 1.5, 2.5, -2.6, 300, -300], [0, 2, 2, -3, 7, -8]),
        ("fp8", [0.5, 17, 19, 1.07, 1000, -1000], [0.5, 16, 20, 1.125, 448, -448]),
        ("fp4", [0.25, 0.75, 2.5, -3.5, 5, 100], [0, 1, 2, -4, 4, 6]),
    ],
)
def test_quantize_and_dequantize(kind, given, expected):
    def build(net, x):
        narrow = out(net.add_quantize(x, net.constant(f32(2)), getattr(trt, kind)))
        return out(net.add_dequantize(narrow, net.constant(f32(1)), trt.float32))

    check(build, [2 * f32([given])], [expected])


@pytest.mark.parametrize(
    ("kind", "data", "values"),
    [
        ("int8", [1, 255, 3, 4], [1, -1, 3, 4]),
        ("int4", [0xF1, 0x87], [1, -1, 7, -8]),
        ("fp4", [0xA1, 0x75], [0.5, -1, 3, 6]),
        ("fp8", [0x38, 0xB8, 0x40, 0x7E], [1, -1, 2, 448]),
    ],
)
@pytest.mark.parametrize(
    ("shape", "scale"),
    [((2, 2), [1, 10]), ((1, 4), [[1, 10]])],
    ids=["channel", "block"],
)
def test_dequantize_weights(kind, data, values, shape, scale):
    def build(net):
        raw = torch.tensor(data, dtype=torch.uint8)
        weights = out(net.add_constant(shape, net.weights(raw, getattr(trt, kind), 4)))
        layer = net.add_dequantize(
            weights, net.constant(f32(scale).half()), trt.float16
        )
        return out(layer, axis=0 if shape == (2, 2) else 1)

    check(build, [], (f32(values) * f32([1, 1, 10, 10])).half().view(shape))


def test_dynamic_quantize():
    def build(net, x):
        outer = net.constant(f32(0.5))
        layer = net.add_dynamic_quantize(x, 1, 16, trt.fp4, trt.fp8)
        narrow = out(layer, (1, outer))
        scales = out(net.add_dequantize(layer.get_output(1), outer, trt.float32))
        return scales, out(net.add_dequantize(narrow, scales, trt.float32), axis=1)

    x = f32([[12, 4.6] + [0] * 14 + [-3, 0.3] + [0] * 14])
    expected = f32([[12, 4] + [0] * 14 + [-3, 0.25] + [0] * 14])
    check(build, [x], (f32([[2, 0.5]]), expected))
