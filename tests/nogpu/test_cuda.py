"""Eager PyTorch on the software GPU."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional

import debugtrt
from support import python

pytestmark = [pytest.mark.nogpu, pytest.mark.cuda]


def same(on_cuda, on_cpu, **tolerances):
    assert all(t.is_cuda for t in torch.utils._pytree.tree_leaves(on_cuda))
    torch.testing.assert_close(on_cuda, on_cpu, check_device=False, **tolerances)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.t()[1:, ::2].exp(),
        lambda x: x.clone()[1].mul_(2),
        lambda x: (x * 9).long() % 4 & 2,
        lambda x: x[x > 0],
        lambda x: x[torch.tensor([2, 0])] + torch.tensor(2.0),
        lambda x: torch.add(x, 1, out=x.new_empty(0)),
        lambda x: x.clone().resize_(5, 4)[:3],
        lambda x: torch.view_as_complex(x.view(3, 2, 2)).conj() @ x[:2].cfloat(),
        lambda x: tuple(x.topk(2)),
        lambda x: x[:0].sum(0),
        lambda x: x.half().softmax(1, torch.float32),
        lambda x: functional.avg_pool3d(x[None, None].half().float(), (1, 2, 2)),
        lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    ],
)
def test_ops_give_the_cpus_values(function):
    x = torch.linspace(-2, 2, 12).reshape(3, 4)
    same(function(x.cuda()), function(x))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_run_even_if_the_program_asks_for_cudnn(kind):
    torch.backends.cudnn.enabled = True
    model, x = kind(4, 3), torch.randn(5, 2, 4)
    same(copy.deepcopy(model).cuda()(x.cuda()), model(x))


def test_half_precision_products_are_summed_in_float32():
    ones = torch.ones(1, 4096, dtype=torch.half, device="cuda")
    assert (ones @ ones.t()).item() == 4096
    assert torch.mm(ones, ones.t(), out_dtype=torch.float32).dtype is torch.float32
    with pytest.raises(RuntimeError, match="dtype"):
        ones @ ones.t().float()


def test_training_gives_the_cpus_weights():
    def trained(model, x):
        optimizer = torch.optim.Adam(model.parameters())
        model(x).square().sum().backward()
        optimizer.step()
        return [parameter.grad for parameter in model.parameters()]

    model = nn.TransformerEncoderLayer(8, 2, 16, dropout=0)
    x = torch.randn(3, 2, 8)
    on_cuda = trained(copy.deepcopy(model).cuda(), x.cuda())
    same(on_cuda, trained(model, x), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "mix",
    [
        lambda gpu, cpu: gpu + cpu,
        lambda gpu, cpu: torch.cat([gpu, cpu]),
        lambda gpu, cpu: cpu[gpu.long()],
        lambda gpu, cpu: cpu[0].add_(gpu[0]),
        lambda gpu, cpu: functional.embedding(cpu.long(), gpu[:, None]),
    ],
)
def test_mixing_devices_raises(mix):
    with pytest.raises(RuntimeError, match="on the same device"):
        mix(torch.ones(2, device="cuda"), torch.ones(2))


def test_a_move_is_a_copy_and_there_is_one_device():
    x = torch.ones(2)
    x.cuda().zero_()
    assert x.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        x.to("cuda:1")


def test_tensors_are_copied_saved_and_loaded_on_their_device():
    x = torch.arange(6.0, device="cuda")
    whole, part = copy.deepcopy((x, x[2:]))
    part.zero_()
    assert whole.tolist() == [0, 1, 0, 0, 0, 0] and x[2] == 2
    same(pickle.loads(pickle.dumps(x)), x)
    for saved, location in [(x, None), (x.cpu(), "cuda"), (x, "cpu")]:
        torch.save(saved, file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert (loaded.device.type, loaded.tolist()) == (location or "cuda", x.tolist())


def test_random_numbers_have_a_generator_of_their_own():
    torch.manual_seed(3)
    before, first = torch.get_rng_state(), torch.rand(4, device="cuda")
    functional.dropout(first)
    assert torch.equal(before, torch.get_rng_state())
    torch.cuda.manual_seed(3)
    same(torch.rand(4, device="cuda"), first)
    own = torch.Generator("cuda").manual_seed(3)
    same(torch.rand(4, device=own.device, generator=own), first)
    assert isinstance(torch.default_generator, torch.Generator)


def test_a_stream_can_be_entered_twice():
    stream = torch.cuda.Stream()
    with stream:
        with stream:
            pass
        assert torch.cuda.current_stream() == stream
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


def test_autocast_streams_events_and_pinned_memory():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    stream = torch.cuda.Stream()
    with torch.device("cuda"), torch.autocast("cuda"), torch.cuda.stream(stream):
        assert torch.cuda.current_stream() == stream != torch.cuda.default_stream()
        start.record()
        y = nn.Linear(2, 2)(torch.ones(2))
        end.record()
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert (y.device.type, y.dtype) == ("cuda", torch.half) and start.elapsed_time(
        end
    ) > 0
    assert torch.ones(2).pin_memory().cuda(non_blocking=True).sum() == 2


def test_what_needs_silicon_is_refused_by_name():
    import triton
    import triton.language as tl

    @triton.jit
    def clear(pointer):
        tl.store(pointer, 0.0)

    x, store = torch.ones(2, 2, device="cuda"), torch.distributed.HashStore()
    attempts = {
        "CUDA graphs": torch.cuda.CUDAGraph,
        "Triton": lambda: clear[(1,)](x),
        "NCCL": lambda: torch.distributed.ProcessGroupNCCL(store, 0, 1),
        "sparse": x.to_sparse,
        "batch_norm_stats": lambda: torch.batch_norm_stats(x, 1e-5),
    }
    for name, attempt in attempts.items():
        with pytest.raises(debugtrt.NoGpuError, match=name):
            attempt()


@pytest.mark.parametrize(
    ("imports", "switch", "available"),
    [("debugtrt, torch", "", False), ("torch, debugtrt", "1", True)],
)
def test_only_the_switch_turns_it_on(imports, switch, available):
    code = f"import {imports}; print(torch.cuda.is_available())"
    assert python("-c", code, DEBUGTRT_STAND_IN=switch).stdout == f"{available}\n"


def test_each_thread_has_its_own_current_stream():
    with ThreadPoolExecutor() as pool, torch.cuda.stream(torch.cuda.Stream()):
        elsewhere = pool.submit(torch.cuda.current_stream).result()
    assert elsewhere == torch.cuda.default_stream()


def test_a_scripted_module_still_runs_once_it_is_warm():
    model = nn.Sequential(nn.ReLU(), nn.Sigmoid(), nn.Tanh())
    scripted, x = torch.jit.script(model), torch.randn(4, device="cuda")
    with torch.cuda.profiler.profile():
        for _ in range(4):
            assert torch.equal(scripted(x), model(x))
