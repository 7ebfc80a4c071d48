"""The graph that upstream gets here is the one that it would get on a GPU."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import interpolate, scaled_dot_product_attention

import support
from debugtrt.nogpu import tracing
from debugtrt.nogpu.attention import choose_kernel
from support import PATHS, InBlock, by_torch_compile

pytestmark = pytest.mark.nogpu
HALF, ADA, HOPPER, TURING = torch.float16, (8, 9), (9, 0), (7, 5)


class Lowered:
    """A hook that keeps the ops that the tracer gave, and the partition report."""

    def __call__(self, gm, info):
        if info.phase == "decomposition":
            self.ops = " ".join(str(node.target) for node in gm.graph.nodes)
        self.report = info.report


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    monkeypatch.setattr(support, "DEVICE", request.param)
    return request.param


def heads(width=32, count=2, length=6, dtype=torch.float32):
    return torch.randn(1, count, length, width, dtype=dtype)


def attend(x, *mask):
    return (
        scaled_dot_product_attention(x + 1, x * 2, x - 1, *mask).transpose(1, 2).sin()
    )


@pytest.mark.parametrize(
    ("inputs", "op"),
    [
        ([heads()], "efficient_attention"),
        ([heads(), torch.ones(6, 6, dtype=torch.bool).tril()], "efficient_attention"),
        ([heads(dtype=HALF)], "flash_attention.default"),
        ([heads(width=20, dtype=HALF)], "flash_attention.default"),
        ([heads(width=6)], "bmm"),
    ],
)
def test_attention_becomes_the_gpus_op_and_still_runs(inputs, op, device, stand_in):
    lowered = Lowered()
    output = by_torch_compile(InBlock(attend), inputs, graph_hooks=[lowered])
    assert op in lowered.ops and "for_cpu" not in lowered.ops
    assert not any("attention" in str(left) for left in lowered.report.fallbacks)
    torch.testing.assert_close(output.cpu(), attend(*inputs), atol=1e-2, rtol=1e-2)


def test_other_compilers_still_get_the_cpus_op(stand_in):
    from torch._dynamo.backends.common import aot_autograd

    graphs = []
    backend = aot_autograd(fw_compiler=lambda gm, inputs: graphs.append(gm) or gm)
    torch.compile(attend, backend=backend)(heads())
    assert "flash_attention_for_cpu" in graphs[0].code


@pytest.mark.parametrize(
    ("capability", "query", "key", "causal", "kernel"),
    [
        (HOPPER, {"dtype": HALF}, {}, False, "CUDNN_ATTENTION"),
        (HOPPER, {}, {}, False, "EFFICIENT_ATTENTION"),
        (TURING, {"dtype": HALF}, {}, False, "EFFICIENT_ATTENTION"),
        (TURING, {"dtype": torch.bfloat16}, {}, False, "MATH"),
        (ADA, {"dtype": HALF}, {"length": 9}, True, "EFFICIENT_ATTENTION"),
        (ADA, {"dtype": HALF, "width": 512}, {}, False, "EFFICIENT_ATTENTION"),
        (ADA, {"dtype": HALF}, {"count": 1}, True, "FLASH_ATTENTION"),
        (ADA, {"dtype": torch.float64}, {}, False, "MATH"),
    ],
)
def test_the_choice_of_kernel(capability, query, key, causal, kernel):
    tensors = heads(**query), heads(**query, **key), heads(**query, **key)
    assert choose_kernel(capability, *tensors, None, causal, True).name == kernel
    with sdpa_kernel(SDPBackend.MATH):
        assert choose_kernel(capability, *tensors, None, causal, True).name == "MATH"


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("kind", "op"), [(torch.nn.LSTM, "sigmoid"), (torch.nn.LSTMCell, "fused_lstm_cell")]
)
def test_lstms_become_the_gpus_ops(kind, op, path, device, stand_in):
    model, x, lowered = InBlock(kind(4, 4)), torch.randn(2, 4).to(device), Lowered()
    with torch.no_grad():
        result = PATHS[path](model, [x], graph_hooks=[lowered], dryrun=True)
        torch.testing.assert_close(result(x) if callable(result) else result, model(x))
    assert op in lowered.ops and "mkldnn" not in lowered.ops


def test_what_can_not_be_mended_is_flagged_once(stand_in, capfd, monkeypatch):
    monkeypatch.setattr(support, "DEVICE", "cpu")

    def differs(x):
        wide = interpolate(x, scale_factor=2, mode="bicubic")
        return wide.softmax(-1, torch.float32), x.log_softmax(-1, torch.float32)

    tracing._flag.cache_clear()
    by_torch_compile(InBlock(differs), [heads(dtype=HALF)], dryrun=True)
    told = capfd.readouterr().err
    assert (
        told.count("A GPU traces a softmax") == told.count("A GPU traces bicubic") == 1
    )
