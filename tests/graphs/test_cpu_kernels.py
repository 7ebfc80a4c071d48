import pytest
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from debugtrt.graphs.cpu_kernels import CPU_KERNELS

ATTENTION = FLASH, EFFICIENT, CUDNN = list(CPU_KERNELS)[:3]


def tensors(key_heads=4, keys=6, dtype=torch.float32):
    torch.manual_seed(0)
    shapes = (2, 6, 4, 8), (2, keys, key_heads, 8), (2, keys, key_heads, 8)
    return [torch.randn(shape, dtype=dtype).transpose(1, 2) for shape in shapes]


def call(kernel, op, qkv, bias=None, **options):
    return kernel(*qkv, *([] if op is FLASH else [bias, True]), **options)


@pytest.mark.parametrize("op", ATTENTION, ids=str)
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"scale": 0.9}])
@pytest.mark.parametrize("key_heads", [4, 2])
def test_the_values_are_pytorchs(op, options, key_heads):
    qkv = tensors(key_heads)
    expected = scaled_dot_product_attention(*qkv, enable_gqa=True, **options)
    torch.testing.assert_close(call(CPU_KERNELS[op], op, qkv, **options)[0], expected)


@pytest.mark.parametrize("op", [EFFICIENT, CUDNN], ids=str)
def test_a_bias_is_added_and_a_masked_row_gives_zeros(op):
    qkv, bias = tensors(), torch.randn(2, 1, 6, 6)
    bias[:, :, 3] = -torch.inf
    output = call(CPU_KERNELS[op], op, qkv, bias)[0]
    torch.testing.assert_close(output, scaled_dot_product_attention(*qkv, bias))
    assert not output[:, :, 3].any()


@pytest.mark.parametrize("op", ATTENTION, ids=str)
def test_where_the_causal_mask_of_a_longer_key_lies(op):
    qkv = tensors(keys=9)
    mask = (
        {"attn_mask": causal_lower_right(6, 9)} if op is FLASH else {"is_causal": True}
    )
    torch.testing.assert_close(
        call(CPU_KERNELS[op], op, qkv, is_causal=True)[0],
        scaled_dot_product_attention(*qkv, **mask),
    )


@pytest.mark.parametrize("op", ATTENTION, ids=str)
def test_the_outputs_are_laid_out_as_tracing_says(op):
    qkv = tensors(dtype=torch.float16)
    ours = call(CPU_KERNELS[op], op, qkv)
    traced = call(op, op, [tensor.to("meta") for tensor in qkv])

    def kinds(outputs):
        return [(o.shape, o.dtype) if torch.is_tensor(o) else o for o in outputs]

    assert kinds(ours) == kinds(traced) and ours[0].stride() == traced[0].stride()
