"""`debugtrt.profile`. With no GPU, all but its clock runs, on stand-ins for the engines."""

import itertools
from contextlib import contextmanager

import pytest
import torch
from torch import nn

import debugtrt
from debugtrt.checks.gpu_clock import adding_profiler
from debugtrt.checks.profile import measure
from debugtrt.graphs.hook_api import engines_in
from debugtrt.record.kernels import kernels_of
from support import DEVICE, RELEASE, InBlock, by_export, line_of, torch_tensorrt


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.middle = nn.Linear(8, 8), InBlock(in_pytorch)
        self.register_buffer("seen", torch.zeros(2, 8))

    def forward(self, x, *, scale):
        self.seen.add_(1)
        return (self.middle(self.first(x)) * scale).tanh()


def in_pytorch(x):
    return (x + torch.rand_like(x)).lgamma()


class CountingClock:
    """Every PyTorch op takes 1 ms, and every kernel 2 ms in each call of its engine."""

    now = itertools.count().__next__

    def between(self, start, end):
        return end - start

    @contextmanager
    def kernel_times(self, engine):
        profiler, totals = adding_profiler()

        def report(*_):
            for place, row in enumerate(kernels_of(engine).rows):
                profiler.report_layer_time(f"{row.name}_myl0_{place}", 2)

        with engine.register_forward_hook(report):
            yield totals


def compile_mixed(folder, **options):
    x, scale = torch.randn(2, 8, device=DEVICE), torch.ones(8, device=DEVICE)
    program = torch.export.export(Mixed().eval().to(DEVICE), (x,), {"scale": scale})
    compiled = torch_tensorrt.dynamo.compile(
        program,
        arg_inputs=[x],
        kwarg_inputs={"scale": scale},
        min_block_size=1,
        torch_executed_ops={
            "torch.ops.aten.rand_like.default",
            "torch.ops.aten.rand.default",
        },
        graph_hooks=[debugtrt.Recorder(folder)],
        **options,
    )
    return compiled, x, {"scale": scale}


def costs(report, key):
    rows = report["time"][f"{key}s"]
    return {row[key]: row["own_ms"] + row["shared_ms"] for row in rows}


@pytest.mark.nogpu
@pytest.mark.parametrize("fast", [True, False])
def test_engines_and_pytorch_ops_are_ranked_together(tmp_path, stand_in, fast):
    compiled, x, keywords = compile_mixed(tmp_path / "r", use_fast_partitioner=fast)
    x = x[:1].expand(2, 8)
    before = [tensor.clone() for tensor in compiled.buffers()], torch.get_rng_state()
    engines = engines_in(compiled)
    found = measure(compiled, engines, [x], keywords, 4, CountingClock())
    torch.testing.assert_close(
        (list(compiled.buffers()), torch.get_rng_state()), before
    )

    report = found.to_dict()
    parts = {"tensorrt": [], "torch": []}
    for engine in report["engines"]:
        parts[engine["runs_in"]] += engine["kernels"]
    assert {kernel["ms"] for kernel in parts["tensorrt"]} == {2}
    assert {kernel["ms"] for kernel in parts["torch"]} == {1}
    (lgamma,) = [k for k in parts["torch"] if k["name"] == "aten.lgamma.default"]
    assert lgamma["modules"] == ["middle.block"]
    assert lgamma["lines"] == [line_of(in_pytorch, "lgamma")]
    assert costs(report, "module")["first"] >= 2
    assert "(PyTorch)" in str(found) and "middle.block" in str(found)

    found.save(tmp_path / "profile.json")
    joined = debugtrt.load(tmp_path / "r").kernels(tmp_path / "profile.json")
    assert joined["time"]["total_ms"] == report["time"]["total_ms"]
    assert joined["time"]["unmatched_ms"] == 0
    assert (
        costs(joined, "module")["middle.block"]
        == costs(report, "module")["middle.block"]
    )
    assert "return (x + torch.rand_like(x)).lgamma()" in str(joined["time"]["lines"])


@pytest.mark.nogpu
def test_it_says_what_it_needs():
    x = torch.ones(4)
    compiled = by_export(InBlock(torch.sin), [x])
    with pytest.raises(debugtrt.NoGpuError, match="debugtrt kernels DIR"):
        debugtrt.profile(compiled, x)
    with pytest.raises(ValueError, match="no TensorRT engine"):
        debugtrt.profile(nn.Tanh(), x)
    with pytest.raises(ValueError, match="at least 1"):
        debugtrt.profile(compiled, x, calls=0)
    compiled._run_on_acc_0.profiling_enabled = True
    with pytest.raises(ValueError, match="disable_profiling"):
        measure(compiled, engines_in(compiled), [x], {}, 1, CountingClock())


@pytest.mark.gpu
@pytest.mark.parametrize("in_python", [False, True])
def test_on_a_gpu_it_times_all_and_leaves_no_profiler(tmp_path, in_python, monkeypatch):
    options = {"use_python_runtime": in_python} if RELEASE < (2, 13) else {}
    if in_python and not options:
        from torch_tensorrt.dynamo.runtime import _TorchTensorRTModule as module

        features = module.ENABLED_FEATURES._replace(torch_tensorrt_runtime=False)
        monkeypatch.setattr(module, "ENABLED_FEATURES", features)
    compiled, x, keywords = compile_mixed(tmp_path / "r", debug=True, **options)
    found = debugtrt.profile(compiled, x, kwarg_inputs=keywords)
    modules = costs(found.to_dict(), "module")
    assert modules["first"] > 0 and modules["middle.block"] > 0
    for engine in engines_in(compiled).values():
        assert not getattr(engine, "profiling_enabled", False)
    assert compiled(x, **keywords).shape == x.shape
    found.save(tmp_path / "profile.json")
    joined = debugtrt.load(tmp_path / "r").kernels(tmp_path / "profile.json")
    assert joined["time"]["unmatched_ms"] == 0


@pytest.mark.gpu
@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("form", ["trex", "perfetto"])
def test_upstreams_own_profile_joins_the_recording(tmp_path, form, debug):
    if not torch_tensorrt.ENABLED_FEATURES.torch_tensorrt_runtime:
        pytest.skip("only the C++ runtime writes a file")
    compiled, x, keywords = compile_mixed(tmp_path / "r", debug=debug)
    for engine in engines_in(compiled).values():
        engine.enable_profiling(str(tmp_path), form)
    compiled(x, **keywords)
    assert costs(debugtrt.load(tmp_path / "r").kernels(tmp_path), "module")["first"] > 0
