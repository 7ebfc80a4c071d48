"""debugtrt's references for the quantize ops, against ModelOpt's own code where that runs."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from modelopt.torch.quantization.qtensor import NVFP4QTensor

import debugtrt
from debugtrt.graphs.quantizers import quantize, quantize_blocks
from quantized.quantizing import compiled, perceptron, quantized

SEEDS = st.integers(0, 1000)
DTYPES = st.sampled_from([torch.float32, torch.float16, torch.bfloat16])
# Bits, exponent bits, unsigned, narrow range.
FORMS = [
    (8, 4, False, False),
    (8, 0, False, False),
    (8, 0, False, True),
    (4, 0, True, False),
]


def sample(seed, dtype):
    generator = torch.Generator().manual_seed(seed)
    spread = torch.randn(8, 64, generator=generator).mul(3).exp()
    return (torch.randn(8, 64, generator=generator) * spread).clamp(-6e4, 6e4).to(dtype)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    SEEDS,
    DTYPES,
    st.sampled_from(FORMS),
    st.sampled_from([0, 0.01, 1, 1e4]),
    st.integers(0, 2),
)
def test_by_tensor_channel_and_block(seed, dtype, form, factor, granularity):
    x = sample(seed, dtype)
    x = x.abs() if form[2] else x
    x = x.reshape(-1, 16) if granularity == 2 else x
    amax = (
        x.float().abs().amax(1, keepdim=True) if granularity else x.float().abs().max()
    )
    theirs = torch.ops.tensorrt.quantize_op(x, amax * factor, *form)
    assert torch.equal(quantize(x, amax * factor, *form), theirs)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(SEEDS)
def test_nvfp4_is_what_modelopt_packs_and_unpacks(seed):
    x = torch.randn(8, 64, generator=torch.Generator().manual_seed(seed))
    packed, scale, outer = NVFP4QTensor.quantize(x, 16)
    theirs = packed.dequantize(
        x.dtype, scale=scale, double_scale=outer, block_sizes={-1: 16}
    )
    torch.testing.assert_close(
        quantize_blocks(x, 16, x.abs().max(), 4, 2, 8, 4), theirs
    )


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("recipe", ["FP8", "INT8", "NVFP4"])
def test_verify_passes_each_format_and_its_calls(recipe, dtype):
    model, x = quantized(*perceptron(), recipe, dtype)
    x = torch.randn(512, 64).to(x)  # enough for some values to lie on a step
    verify = debugtrt.Verify(calls=True)
    compiled(model, x, verify)(x)
    summary = next(f for f in verify.findings if f["kind"] == "summary")
    assert summary["networks"] == 1 and summary["faults"] == 0


def test_verify_still_finds_a_quantizer_that_is_converted_wrongly():
    from torch_tensorrt.dynamo.conversion import impl

    from support import after_converting

    model, x = quantized(*perceptron())
    op = torch.ops.tensorrt.quantize_op.default
    with (
        after_converting(op, impl.elementwise.mul, 1.01),
        pytest.raises(debugtrt.VerificationError, match="quantize_op"),
    ):
        compiled(model, x, debugtrt.Verify(), dryrun=True)
