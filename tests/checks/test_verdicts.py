"""Models that are easy to misjudge: wrong ones that look right, and right ones that look wrong."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import debugtrt
from support import (
    DEVICE,
    RELEASE,
    InBlock,
    by_export,
    export,
    extra_pass,
    line_of,
    torch_tensorrt,
)
from verifying import (
    COSINE,
    as_cosine,
    by_kind,
    caught,
    converter_for,
    ramp,
    retargeting,
    scaling,
    verified,
)

# isort: split
from torch_tensorrt import Input
from torch_tensorrt.dynamo.conversion import impl

aten = torch.ops.aten


class Binary(InBlock):
    def forward(self, first, second):
        return self.block(first, second)


def from_specs(function, *specs):
    verify = debugtrt.Verify(collect=True)
    options = {"min_block_size": 1, "dryrun": True, "graph_hooks": [verify]}
    torch_tensorrt.compile(
        Binary(function).eval().to(DEVICE), inputs=list(specs), **options
    )
    return by_kind(verify), verify.findings[-1]


def integers(*shape, **more):
    return Input(shape, dtype=torch.int64, **more)


def test_an_error_in_small_values_is_not_under_the_tolerance():
    with extra_pass(scaling(aten._softmax.default, 1.3)):
        error = caught(lambda x: x.softmax(-1), ramp(1, 5000).half())
    assert error.finding["stage"] == "rescale"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_pass_that_rounds_less_is_no_fault_and_hides_none(dtype):
    def cancels(x):
        return ((x + 100) - 100).sin()

    def skip_the_detour(gm, settings):
        (x,) = gm.graph.find_nodes(op="placeholder")
        (sine,) = gm.graph.find_nodes(op="call_function", target=aten.sin.default)
        sine.update_arg(0, x)
        gm.graph.eliminate_dead_code()
        return gm

    x = ramp(4, 64).to(dtype)
    with extra_pass(skip_the_detour):
        assert not verified(cancels, x)
        with extra_pass(scaling(aten.sin.default, 1.15)):
            assert caught(cancels, x).finding["stage"] == "rescale"


def test_random_numbers_are_no_excuse_for_a_wrong_pass():
    """In float64 they are other numbers, which says nothing about rounding."""
    with extra_pass(COSINE):
        caught(lambda x: (x + torch.rand_like(x)).sin(), ramp(64))


def test_the_callers_autocast_and_default_device_stay_out_of_the_reference(stand_in):
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.rates = nn.Linear(4, 4), nn.Parameter(torch.rand(1, 4))

        def forward(self, x, steps):
            with torch.autocast(DEVICE, enabled=False):
                turn = (steps @ self.rates).cos()
            return self.mix(x) * turn

    inputs = ramp(300, 4), torch.arange(300.0)[:, None]
    with torch.autocast(DEVICE, dtype=torch.bfloat16):
        kinds = verified(Rotary(), *inputs, path="torch_compile")
    assert set(kinds) <= {"warning"}
    with torch.device(DEVICE), converter_for(aten.sin.default, as_cosine):
        assert caught(torch.sin, ramp(3)).finding["kind"] == "network_mismatch"


@torch.library.custom_op("verdicts::jitter", mutates_args=())
def jitter(x: torch.Tensor) -> torch.Tensor:
    return x + random.random() + np.random.rand()


CALLS = itertools.count()


@torch.library.custom_op("verdicts::tick", mutates_args=())
def tick(x: torch.Tensor) -> torch.Tensor:
    return x + next(CALLS)


jitter.register_fake(torch.empty_like)
tick.register_fake(torch.empty_like)


@pytest.mark.parametrize("op", [jitter, tick])
def test_an_op_with_two_results_for_one_input_is_named_and_blames_no_pass(op):
    def noisy(x):
        return op(x * 2).sin()

    before = random.getstate(), np.random.get_state()[1].tolist()
    kinds = verified(noisy, ramp(2, 3))
    assert before == (random.getstate(), np.random.get_state()[1].tolist())
    assert list(kinds) == ["not_checked"]
    said = kinds["not_checked"][0]["message"]
    assert "two results for one input" in said and line_of(noisy, "op(") in said
    if op is jitter:  # its numbers can be fixed, so the rest is checked
        with extra_pass(COSINE):
            assert caught(noisy, ramp(2, 3)).finding["stage"] == "faulty"


def test_a_wrong_dtype_is_one_fault_however_far_it_travels():
    def as_integers(ctx, target, args, kwargs, name):
        import tensorrt

        return ctx.net.add_cast(args[0], tensorrt.int32).get_output(0)

    with converter_for(aten.sin.default, as_integers):
        verify = debugtrt.Verify(collect=True)
        kinds = verified(lambda x: x.sin().neg().abs().neg(), ramp(4), verify=verify)
    assert [found["node"] for found in kinds["network_mismatch"]] == ["sin"]


def test_invented_integers_show_a_fault_and_divide_by_no_zero():
    def doubled(ctx, target, args, kwargs, name):
        return impl.elementwise.add(ctx, target, None, name, args[0], args[0])

    with converter_for(aten.neg.default, doubled):
        kinds, summary = from_specs(lambda a, b: -(a // b), integers(8), integers(8))
    (found,) = kinds.pop("network_mismatch")
    assert (found["node"], found["invented"]) == ("neg", "first, second") and not kinds
    assert "invented the values of first, second" in summary["message"]


def test_invented_integers_hold_the_values_that_the_model_tests_for():
    def never(ctx, target, args, kwargs, name):
        return impl.elementwise.eq(ctx, target, None, name, args[0], -1)

    with converter_for(aten.eq.Scalar, never):
        kinds, _ = from_specs(
            lambda x, n: x.masked_fill(n == 0, 9), Input((6,)), integers(6)
        )
    assert kinds["network_mismatch"][0]["node"] == "eq"


def test_invented_floats_have_both_signs_where_the_model_takes_them():
    def as_it_is(ctx, target, args, kwargs, name):
        return ctx.net.add_identity(args[0]).get_output(0)

    with converter_for(aten.relu.default, as_it_is):
        kinds, _ = from_specs(lambda a, b: a.relu() + b, Input((16,)), Input((16,)))
    assert kinds["network_mismatch"][0]["node"] == "relu"
    assert not from_specs(lambda a, b: a.log() * b, Input((16,)), Input((16,)))[0]


@pytest.mark.parametrize(
    ("function", "second"),
    [
        (lambda x, ids: nn.functional.embedding(ids.view(-1), x), integers(2, 9)),
        (lambda x, n: x[n - 1], integers(9, tensor_domain=(1, 6))),
        (lambda x, n: x[n * 2], integers(9)),
        (lambda x, keep: (x + (keep - 1).float() * 3e38).softmax(-1), integers(5, 4)),
    ],
)
def test_invented_integers_are_valid_for_their_use(function, second):
    kinds, summary = from_specs(function, Input((5, 4)), second)
    assert not kinds and summary["networks"] == 1


def test_a_users_own_zeros_are_not_replaced():
    verify = debugtrt.Verify()
    verified(lambda x: x + 1, torch.zeros(4, dtype=torch.int64), verify=verify)
    assert "invented" not in verify.findings[-1]["message"]


def test_an_input_that_a_pass_adds_is_invented_and_later_faults_are_found():
    def add_bias(gm, settings):
        (x,) = gm.graph.find_nodes(op="placeholder")
        (sine,) = gm.graph.find_nodes(op="call_function", target=aten.sin.default)
        with gm.graph.inserting_after(x):
            bias = gm.graph.placeholder("bias")
        with gm.graph.inserting_before(sine):
            total = gm.graph.call_function(aten.add.Tensor, (x, bias))
        bias.meta["val"] = total.meta["val"] = x.meta["val"]
        sine.update_arg(0, total)
        gm.graph.set_codegen(torch.fx.graph.CodeGen())
        gm.recompile()
        return gm

    verify = debugtrt.Verify(collect=True)
    with extra_pass(add_bias), converter_for(aten.sin.default, as_cosine):
        kinds = verified(torch.sin, ramp(4), verify=verify)
    assert "adds the input(s) bias" in kinds["not_checked"][0]["message"]
    assert kinds["network_mismatch"][0]["invented"] == "bias"


def test_a_size_that_the_user_ruled_out_is_not_tried():
    rows = [{0: Dim.DYNAMIC(min=6, max=12)}]
    assert not verified(lambda x: x[:6].exp(), ramp(9, 2), dynamic=rows)


def test_a_range_that_the_engine_would_refuse_is_a_fault():
    program = export(InBlock(torch.tanh), [ramp(1, 400)], [{1: Dim.DYNAMIC}])
    spec = Input(min_shape=(1, 2), opt_shape=(1, 400), max_shape=(1, 16000))
    verify = debugtrt.Verify(collect=True)
    options = {"min_block_size": 1, "graph_hooks": [verify]}
    compiled = torch_tensorrt.dynamo.compile(program, [spec], **options)
    try:
        compiled(ramp(1, 16000).to(DEVICE))
    except RuntimeError:
        (found,) = by_kind(verify)["option_ignored"]
        assert "2 to 16000" in found["message"] and verify.findings[-1]["faults"] == 1
    else:  # this release obeys the spec, or its default range is wide enough
        assert not by_kind(verify) and RELEASE != (2, 13)


def test_options_that_do_nothing_are_named_and_are_no_fault():
    modules = ["torch.nn.modules.activation.Tanh"]
    options = {
        "torch_executed_modules": modules,
        "min_blocksize": 3,
        "optimization_level": 1,
    }
    kinds = verified(nn.Sequential(nn.Tanh(), nn.Linear(4, 4)), ramp(2, 4), **options)
    named = {found["option"] for found in kinds.pop("option_ignored")}
    expected = {"min_blocksize", *(["torch_executed_modules"] * (RELEASE < (2, 15)))}
    assert named == expected and not kinds


class Window(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("recent", torch.zeros(3))

    def forward(self, sample):
        window = torch.cat([self.recent, sample])
        self.recent.copy_(window[1:])
        return window.sum(0, keepdim=True).tanh()


@pytest.mark.parametrize("dryrun", [False, True])
def test_a_write_is_a_fault_just_where_the_compiled_model_loses_it(dryrun):
    model, x, verify = (
        Window(),
        torch.ones(1, device=DEVICE),
        debugtrt.Verify(collect=True),
    )
    compiled = by_export(model, [x], graph_hooks=[verify], dryrun=dryrun)
    assert not any(buffer.any() for buffer in (*model.buffers(), *compiled.buffers()))
    first, second = (torch.cat(list(compiled(x)[0].view(1, -1))) for _ in range(2))
    lost = by_kind(verify).get("lost_write", [])
    assert len(lost) == torch.equal(first, second)
    assert lost or RELEASE > (2, 14)
    for found in lost:
        assert found["source"] == line_of(Window.forward, "copy_")
        assert "the buffer recent" in found["message"]


def test_the_way_round_a_lost_write_works():
    def step(recent, sample):
        window = torch.cat([recent, sample])
        return window.sum(0, keepdim=True).tanh(), window[1:]

    assert not verified(step, torch.zeros(3), torch.ones(1), dryrun=False)


@pytest.mark.parametrize("dryrun", [False, True])
def test_a_cache_that_the_engine_writes_is_no_lost_write(dryrun):
    def write(cache, rows):
        cache[:, :, 1:2] = rows
        return cache.sum(2)

    cache, verify = (
        torch.zeros(1, 2, 4, 8, device=DEVICE),
        debugtrt.Verify(collect=True),
    )
    kinds = verified(write, cache, torch.ones(1, 2, 1, 8), verify=verify, dryrun=dryrun)
    assert ("lost_write" in kinds) == (RELEASE < (2, 14)) and not cache.any()


def test_a_quantizer_that_rounding_tips_is_no_fault():
    def quantized(x):
        return torch.fake_quantize_per_tensor_affine(x.abs(), 1.0, 0, -128, 127)

    halfway = torch.tensor([0.5, 2.5, 4.5])
    with extra_pass(scaling(aten.abs.default, 1 + 3e-6)):
        kinds = verified(quantized, halfway)
    assert "mismatch" not in kinds and "near tie" in str(kinds["not_checked"])
    with extra_pass(scaling(aten.abs.default, 1.2)):
        assert caught(quantized, halfway).finding["stage"] == "rescale"


@pytest.mark.parametrize("edits_a_weight", [False, True])
def test_a_fault_among_upstreams_own_stages_is_found_after_them(edits_a_weight):
    def doubling(gm, settings):
        for weight in gm.parameters():
            weight.data.mul_(2)
        return gm

    faulty = (
        doubling if edits_a_weight else retargeting(aten.sin.default, aten.cos.default)
    )
    faulty.__module__ = "torch_tensorrt.dynamo.lowering.passes.planted"
    with extra_pass(faulty, index=0):
        error = caught(nn.Sequential(nn.LayerNorm(4), InBlock(torch.sin)), ramp(2, 4))
    if (
        edits_a_weight
    ):  # which leaves no earlier graph as it was, so no stage is singled out
        assert faulty.__name__ in [error.finding["stage"], *error.finding["unchecked"]]
    else:
        assert (error.finding["stage"], error.finding["unchecked"]) == ("faulty", [])


def test_an_engine_that_would_refuse_the_example_is_a_fault():
    def stretch(rows, counts):
        return rows.repeat_interleave(counts, dim=0)

    inputs, verify = (
        [ramp(3, 4), torch.tensor([2, 1, 3])],
        debugtrt.Verify(collect=True),
    )
    compiled = by_export(InBlock(stretch), inputs, graph_hooks=[verify])
    try:
        compiled(*(x.to(DEVICE) for x in inputs))
    except RuntimeError:
        (found,) = by_kind(verify)["call_refused"]
        assert found["source"] == line_of(stretch, "repeat_interleave")
        assert "index_select" in found["way_round"]
    else:
        assert "call_refused" not in by_kind(verify) and RELEASE != (2, 14)
