"""Engines against their graphs. With no GPU, each part is really built, and Verify is made
to take the software GPU's engines for real ones."""

import pytest
import torch
from torch import nn

import debugtrt
import models
from debugtrt.checks.verify.runner import EngineRunner
from support import PATHS, RELEASE, InBlock, by_export, export, line_of, torch_tensorrt
from verifying import as_cosine, converter_for

aten = torch.ops.aten


class VerifyEngines(debugtrt.Verify):
    def _runner(self):
        return EngineRunner()


def two_engines(x):
    x = x.exp().sigmoid() + 1
    x = torch.lgamma(x)
    wide = x * 40
    low, high = wide.tanh().topk(2)[0], wide.abs()
    bent = high.sin()
    return (bent + 2).sqrt(), low


def example():
    return [torch.linspace(-2, 2, 24).reshape(3, 8)]


@pytest.mark.parametrize("path", PATHS)
def test_an_engine_that_does_what_a_wrong_converter_asked_is_not_blamed(path):
    verify = VerifyEngines(collect=True)
    with converter_for(aten.sin.default, as_cosine):
        PATHS[path](InBlock(two_engines), example(), graph_hooks=[verify])
    found, summary = verify.findings
    assert (found["kind"], found["node"]) == ("network_mismatch", "sin")
    assert (found["fault_of"], summary["engines"]) == ("your converter", 2)


@pytest.mark.parametrize("disable_tf32", [False, True])
@pytest.mark.parametrize("family", ["resnet", "bert"])
def test_right_convolutions_and_matmuls_pass(family, disable_tf32):
    verify = VerifyEngines()
    by_export(
        *models.FAMILIES[family](), graph_hooks=[verify], disable_tf32=disable_tf32
    )
    (summary,) = verify.findings
    assert summary["engines"] == summary["networks"] >= 1


def test_a_refitted_engine_is_checked():
    x, verify = example(), VerifyEngines()
    compiled = by_export(nn.Linear(8, 4), x, immutable_weights=False)
    with debugtrt.hooks(verify):
        other = export(nn.Linear(8, 4), x)
        torch_tensorrt.dynamo.refit_module_weights(
            compiled, other, other.example_inputs[0]
        )
    assert (verify.findings[-1]["engines"], verify.findings[-1]["faults"]) == (1, 0)


@pytest.mark.parametrize("lazy", [False, True])
def test_right_engines_pass(lazy):
    verify = VerifyEngines()
    by_export(
        InBlock(two_engines), example(), graph_hooks=[verify], lazy_engine_init=lazy
    )
    (summary,) = verify.findings
    assert summary["engines"] == 2


def go_wrong_at(op, wrong, monkeypatch):
    """Make the engines, and not their networks, compute `wrong` for `op`."""
    from debugtrt.nogpu import programs

    usual, name = programs._pytorch_calls, f"wrong_{op._opname}"
    monkeypatch.setattr(aten, name, wrong, raising=False)

    def with_wrong_calls(ctx, network, numbers):
        yield from usual(ctx, network, numbers)
        for key, converted in ctx.converted_nodes.items():
            if converted.node.target is op:
                call = programs._call_of(
                    key, ctx, network, numbers, "the test says so."
                )
                yield call | {"op": f"aten.{name}"}

    monkeypatch.setattr(programs, "_pytorch_calls", with_wrong_calls)


@pytest.mark.nogpu
@pytest.mark.parametrize("path", PATHS)
def test_narrowing_builds_each_part_and_finds_the_node(path, stand_in, monkeypatch):
    go_wrong_at(aten.sin.default, aten.cos.default, monkeypatch)
    verify = VerifyEngines()
    with pytest.raises(debugtrt.VerificationError) as caught:
        PATHS[path](InBlock(two_engines), example(), graph_hooks=[verify])
    found = caught.value.finding
    assert (found["kind"], found["stage"]) == ("engine_mismatch", "_run_on_acc_2")
    assert (found["node"], found["source"]) == ("sin", line_of(two_engines, ".sin()"))
    assert found["absolute_error"] > 0.1
    assert (
        found["fault_of"] == "TensorRT"
        and "report this to TensorRT" in found["message"]
    )
    assert verify.findings == [caught.value.finding]


@pytest.mark.nogpu
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lazy_engine_init": True},
        {"require_full_compilation": True},
        {"use_fast_partitioner": False},
    ],
)
def test_each_way_to_build_reaches_the_engine_check(options, stand_in, monkeypatch):
    go_wrong_at(aten.tanh.default, aten.relu.default, monkeypatch)
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
    with pytest.raises(debugtrt.VerificationError) as caught:
        by_export(model, example(), graph_hooks=[VerifyEngines()], **options)
    assert (caught.value.finding["node"], caught.value.finding["module"]) == (
        "tanh",
        "1",
    )


def engine_findings(function, *inputs, **options):
    verify = VerifyEngines(collect=True)
    by_export(InBlock(function), list(inputs), graph_hooks=[verify], **options)
    return verify.findings[:-1]


@pytest.mark.nogpu
def test_an_engine_that_raises_is_a_fault(stand_in, monkeypatch):
    def illegal_access(x):
        raise RuntimeError("CUDA error: an illegal memory access")

    go_wrong_at(aten.sin.default, illegal_access, monkeypatch)
    (found,) = engine_findings(torch.sin, *example())
    assert found["kind"] == "engine_mismatch" and "illegal memory" in found["message"]


@pytest.mark.nogpu
def test_a_wrong_network_and_its_faithful_engine_are_one_fault():
    with converter_for(aten.sin.default, as_cosine):
        (found,) = engine_findings(two_engines, *example())
    assert (found["kind"], found["node"]) == ("network_mismatch", "sin")


@pytest.mark.nogpu
def test_an_engine_that_runs_out_of_memory_is_not_checked(monkeypatch):
    def full(x):
        raise RuntimeError("Cuda Runtime (out of memory)")

    go_wrong_at(aten.sin.default, full, monkeypatch)
    (found,) = engine_findings(torch.sin, *example())
    assert found["kind"] == "not_checked" and "out of memory" in found["message"]


@pytest.mark.nogpu
def test_an_engine_that_keeps_more_precision_is_not_blamed(monkeypatch):
    go_wrong_at(aten.add.Tensor, lambda x, _: x, monkeypatch)
    go_wrong_at(aten.sub.Tensor, lambda x, _: x, monkeypatch)
    assert not engine_findings(lambda x: x + 1000 - 1000, example()[0].half())


@pytest.mark.skipif(RELEASE < (2, 13), reason="it has two kinds of runtime module")
def test_an_engine_that_is_left_unloaded_is_not_run(monkeypatch):
    module = torch_tensorrt.dynamo.runtime.TorchTensorRTModule
    for name in ("setup_engine", "set_output_tensors_as_unowned"):
        monkeypatch.setattr(module, name, lambda *_: None)
    (found,) = engine_findings(torch.sin, *example())
    assert found["kind"] == "not_checked" and "none was loaded" in found["message"]


def nudged_abs(x):
    return x.abs() * torch.linspace(1, 1 + 1e-6, x.shape[-1], device=x.device)


@pytest.mark.nogpu
@pytest.mark.parametrize(
    "pick", [lambda x: x.abs().argmax(1), lambda x: x.abs().topk(1).indices]
)
def test_a_tie_that_rounding_tips_is_not_checked(pick, stand_in, monkeypatch):
    go_wrong_at(aten.abs.default, nudged_abs, monkeypatch)
    (found,) = engine_findings(pick, torch.tensor([[-2.0, 1.0, 2.0 - 2e-7]]))
    assert found["kind"] == "not_checked" and "near tie" in found["message"]


@pytest.mark.nogpu
def test_a_wrong_argmax_is_no_tie(stand_in, monkeypatch):
    go_wrong_at(aten.argmax.default, aten.argmin.default, monkeypatch)
    (found,) = engine_findings(lambda x: x.abs().argmax(1), torch.tensor([[3.0, 1, 2]]))
    assert (found["kind"], found["node"]) == ("engine_mismatch", "argmax")


@pytest.mark.nogpu
def test_an_unused_result_is_not_blamed_for_a_later_fault(stand_in, monkeypatch):
    def garbage_indices(*arguments):
        values, indices = aten.topk.default(*arguments)
        return values, indices + 99

    go_wrong_at(aten.topk.default, garbage_indices, monkeypatch)
    go_wrong_at(aten.sin.default, aten.cos.default, monkeypatch)
    (found,) = engine_findings(lambda x: x.topk(2).values.exp().sin(), *example())
    assert found["node"] == "sin"


@pytest.mark.parametrize("takes_effect", [True, False])
def test_a_refit_is_checked_on_the_module_that_it_returns(takes_effect, monkeypatch):
    torch.manual_seed(0)
    old, new, x = nn.LayerNorm(8), nn.LayerNorm(8), example()
    nn.init.normal_(new.weight)
    compiled = by_export(old, x, immutable_weights=False)
    if not takes_effect:
        refit = torch_tensorrt.dynamo._refit
        monkeypatch.setattr(refit, "_refit_single_trt_engine_with_gm", lambda **_: None)
    verify = VerifyEngines(collect=True)
    with debugtrt.hooks(verify):
        torch_tensorrt.dynamo.refit_module_weights(
            compiled, export(new, x), x, in_place=True
        )

    *faults, summary = verify.findings
    assert summary["engines"] == 1
    assert [f["kind"] for f in faults] == ([] if takes_effect else ["engine_mismatch"])
    assert all("refitted" in f["message"] and f["fault_of"] is None for f in faults)
