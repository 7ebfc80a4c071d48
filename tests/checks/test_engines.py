"""Engines against their graphs. With no GPU, the narrowing runs on real builds of each
part, but the numbers come from the stand-ins."""

from unittest import mock

import pytest
import torch
from torch import nn

import debugtrt
import models
from debugtrt.checks.verify.runner import EngineRunner
from support import PATHS, InBlock, by_export, export, line_of, torch_tensorrt
from verifying import as_cosine, converter_for

aten = torch.ops.aten


def two_engines(x):
    x = x.exp().sigmoid() + 1
    x = torch.lgamma(x)
    wide = x * 40
    low, high = wide.tanh().topk(2)[0], wide.abs()
    bent = high.sin()
    return (bent + 2).sqrt(), low


def example():
    return [torch.linspace(-2, 2, 24).reshape(3, 8)]


@pytest.mark.gpu
@pytest.mark.parametrize("path", PATHS)
def test_an_engine_that_does_what_a_wrong_converter_asked_is_not_blamed(path):
    verify = debugtrt.Verify(collect=True)
    with converter_for(aten.sin.default, as_cosine):
        PATHS[path](InBlock(two_engines), example(), graph_hooks=[verify])
    found, summary = verify.findings
    assert (found["kind"], found["node"]) == ("network_mismatch", "sin")
    assert (found["fault_of"], summary["engines"]) == ("your converter", 2)


@pytest.mark.gpu
@pytest.mark.parametrize("disable_tf32", [False, True])
@pytest.mark.parametrize("family", ["resnet", "bert"])
def test_right_convolutions_and_matmuls_pass(family, disable_tf32):
    verify = debugtrt.Verify()
    by_export(
        *models.FAMILIES[family](), graph_hooks=[verify], disable_tf32=disable_tf32
    )
    (summary,) = verify.findings
    assert summary["engines"] == summary["networks"] >= 1


@pytest.mark.gpu
def test_a_refitted_engine_is_checked():
    x, verify = example(), debugtrt.Verify()
    compiled = by_export(nn.Linear(8, 4), x, immutable_weights=False)
    with debugtrt.hooks(verify):
        other = export(nn.Linear(8, 4), x)
        torch_tensorrt.dynamo.refit_module_weights(
            compiled, other, other.example_inputs[0]
        )
    assert (verify.findings[-1]["engines"], verify.findings[-1]["faults"]) == (1, 0)


@pytest.mark.gpu
@pytest.mark.parametrize("lazy", [False, True])
def test_right_engines_pass(lazy):
    verify = debugtrt.Verify()
    by_export(
        InBlock(two_engines), example(), graph_hooks=[verify], lazy_engine_init=lazy
    )
    (summary,) = verify.findings
    assert summary["engines"] == 2


class VerifyStandIns(debugtrt.Verify):
    """Calls the stand-ins as it would call engines."""

    def _runner(self):
        return EngineRunner()


def go_wrong_at(op, wrong, monkeypatch):
    """Make the stand-ins, and nothing else, compute `wrong` for `op`."""
    from debugtrt.nogpu.engines import _StandIn

    real = _StandIn.__init__

    def altered(self, submodule):
        real(self, submodule)
        for node in self._module.graph.find_nodes(op="call_function", target=op):
            node.target = wrong
        self._module.recompile()

    monkeypatch.setattr(_StandIn, "__init__", altered)


@pytest.mark.nogpu
@pytest.mark.parametrize("path", PATHS)
def test_narrowing_builds_each_part_and_finds_the_node(path, stand_in, monkeypatch):
    go_wrong_at(aten.sin.default, aten.cos.default, monkeypatch)
    verify = VerifyStandIns()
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
        by_export(model, example(), graph_hooks=[VerifyStandIns()], **options)
    assert (caught.value.finding["node"], caught.value.finding["module"]) == (
        "tanh",
        "1",
    )


def engine_findings(function, *inputs, **options):
    verify = VerifyStandIns(collect=True)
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
def test_a_wrong_network_and_its_faithful_engine_are_one_fault(monkeypatch):
    monkeypatch.setenv("DEBUGTRT_STAND_IN", "network")
    with converter_for(aten.sin.default, as_cosine):
        (found,) = engine_findings(two_engines, *example())
    assert (found["kind"], found["node"]) == ("network_mismatch", "sin")


def nudged_abs(x):
    return x.abs() * torch.linspace(1, 1 + 1e-6, x.shape[-1])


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


@pytest.mark.nogpu
@pytest.mark.parametrize("takes_effect", [True, False])
def test_a_refit_is_checked_on_the_module_that_it_returns(
    takes_effect, stand_in, monkeypatch
):
    """The real refit, except for its calls into a loaded engine."""
    torch.manual_seed(0)
    old, new, x = nn.LayerNorm(8), nn.LayerNorm(8), example()
    nn.init.normal_(new.weight)
    compiled = by_export(new if takes_effect else old, x)
    refit, module = torch_tensorrt.dynamo._refit, compiled._run_on_acc_0
    loaded = mock.MagicMock(__getstate__=mock.MagicMock())
    loaded.serialize_with_config.return_value = b""
    module.settings.immutable_weights, module.engine = False, loaded
    monkeypatch.setattr(refit, "get_engine_from_encoded_engine", lambda *_: loaded)
    monkeypatch.setattr(refit, "_refit_single_trt_engine_with_gm", lambda **_: None)
    monkeypatch.setattr(refit, "trt", mock.MagicMock())
    verify = VerifyStandIns(collect=True)
    with debugtrt.hooks(verify):
        torch_tensorrt.dynamo.refit_module_weights(
            compiled, export(new, x), x, in_place=True
        )

    *faults, summary = verify.findings
    assert summary["engines"] == 1
    assert [f["kind"] for f in faults] == ([] if takes_effect else ["engine_mismatch"])
    assert all("refitted" in f["message"] and f["fault_of"] is None for f in faults)
