"""Engines against their graphs. With no GPU, the narrowing runs on real builds of each
part, but the numbers come from the stand-ins."""

from contextlib import contextmanager

import pytest
import torch
from torch import nn

import debugtrt
from debugtrt.diagnose.verify import engines
from debugtrt.diagnose.verify.comparison import Tolerance
from debugtrt.diagnose.verify.execution import Call, execute
from support import PATHS, InBlock, by_export, line_of

# isort: split
from torch_tensorrt.dynamo.conversion import impl
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    DYNAMO_ATEN_CONVERTERS,
    ConverterPriority,
    dynamo_tensorrt_converter,
)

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


@contextmanager
def converting_sin_as_cos():
    @dynamo_tensorrt_converter(aten.sin.default, priority=ConverterPriority.HIGH)
    def wrong(ctx, target, args, kwargs, name):
        return impl.unary.cos(ctx, target, None, name, args[0])

    try:
        yield
    finally:
        del DYNAMO_ATEN_CONVERTERS[aten.sin.default][0]


def assert_names_sin(found):
    assert (found["kind"], found["stage"]) == ("engine_mismatch", "_run_on_acc_2")
    assert (found["node"], found["source"]) == ("sin", line_of(two_engines, ".sin()"))
    assert found["absolute_error"] > 0.1


@pytest.mark.gpu
@pytest.mark.parametrize("path", PATHS)
def test_wrong_converter_is_named(path):
    with converting_sin_as_cos(), pytest.raises(debugtrt.VerificationError) as caught:
        PATHS[path](InBlock(two_engines), example(), graph_hooks=[debugtrt.Verify()])
    assert_names_sin(caught.value.finding)


@pytest.mark.gpu
@pytest.mark.parametrize("lazy", [False, True])
def test_right_engines_pass(lazy):
    verify = debugtrt.Verify()
    by_export(
        InBlock(two_engines), example(), graph_hooks=[verify], lazy_engine_init=lazy
    )
    (summary,) = verify.findings
    assert summary["engines"] == 2


@pytest.mark.nogpu
def test_the_wrong_converter_builds_a_unary_layer_in_the_second_engine():
    built = {}
    with converting_sin_as_cos():
        hook = lambda gm, info: built.update({info.name: info.layers})  # noqa: E731
        by_export(InBlock(two_engines), example(), graph_hooks=[hook])
    assert [layer.type for layer in built["_run_on_acc_2"]["sin"]] == ["UNARY"]


@pytest.fixture
def stand_ins_as_engines(stand_in, monkeypatch):
    """Let Verify call the stand-ins as it would call engines."""
    monkeypatch.setattr(engines, "why_engines_cannot_run", lambda settings: None)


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
def test_narrowing_builds_each_part_and_finds_the_node(
    path, stand_ins_as_engines, monkeypatch
):
    go_wrong_at(aten.sin.default, aten.cos.default, monkeypatch)
    verify = debugtrt.Verify()
    with pytest.raises(debugtrt.VerificationError) as caught:
        PATHS[path](InBlock(two_engines), example(), graph_hooks=[verify])
    assert_names_sin(caught.value.finding)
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
def test_each_way_to_build_reaches_the_engine_check(
    options, stand_ins_as_engines, monkeypatch
):
    go_wrong_at(aten.tanh.default, aten.relu.default, monkeypatch)
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
    with pytest.raises(debugtrt.VerificationError) as caught:
        by_export(model, example(), graph_hooks=[debugtrt.Verify()], **options)
    assert (caught.value.finding["node"], caught.value.finding["module"]) == (
        "tanh",
        "1",
    )


@pytest.mark.nogpu
def test_engine_that_cannot_run_is_not_checked():
    found = []

    def check(gm, info):
        if info.engine is not None and info.phase == "conversion":
            call = Call(tuple(example()), tuple(execute(gm, example()).outputs), False)
            found.append(engines.check_engine(info.engine, gm, call, info, Tolerance()))

    by_export(InBlock(torch.sin), example(), graph_hooks=[check])
    assert found[0]["kind"] == "not_checked" and "NoGpuError" in found[0]["message"]
