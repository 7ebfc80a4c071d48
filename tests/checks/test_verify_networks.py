"""Verify against what the converters build."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import debugtrt
from support import PATHS, RELEASE, InBlock, by_export, line_of
from verifying import Named, as_cosine, caught, converter_for, ramp, verified, wave

# isort: split
import tensorrt as trt
from torch_tensorrt.dynamo.conversion import impl
from torch_tensorrt.dynamo.conversion.converter_utils import get_trt_tensor

aten = torch.ops.aten


@pytest.mark.smoke
@pytest.mark.parametrize("dryrun", [True, False])
@pytest.mark.parametrize("path", PATHS)
def test_a_wrong_converter_is_named_with_all_it_takes_to_act(path, dryrun, stand_in):
    x = ramp(2, 3)
    with converter_for(aten.sin.default, as_cosine):
        error = caught(wave, x, path=path, dryrun=dryrun)
        found = error.finding
        assert not verified(wave, x, dryrun=dryrun, **found["remedy"]["options"])

    assert (found["kind"], found["node"]) == ("network_mismatch", "sin")
    assert (found["source"], found["module"]) == (line_of(wave, ".sin()"), "block")
    first = x[0, 0].exp() + 1
    assert found["right"].startswith(f"{first.sin():.6g}, ")
    assert found["wrong"].startswith(f"{first.cos():.6g}, ")
    assert found["converter"] == line_of(as_cosine, "def ")
    assert found["fault_of"] == "your converter"
    assert len(found["layers"]) == 1 and "[UNARY]" in found["layers"][0]
    for key in ("right", "wrong", "converter", "way_round"):
        assert found[key] in str(error)


def test_each_wrong_node_is_reported_and_none_of_their_victims():
    def model(x):
        return (x.sin().tan() * 3).exp()

    with (
        converter_for(aten.sin.default, as_cosine),
        converter_for(aten.tan.default, as_cosine),
    ):
        kinds = verified(model, ramp(2, 3), verify=debugtrt.Verify(collect=True))
    assert [found["node"] for found in kinds.pop("network_mismatch")] == ["sin", "tan"]
    assert not kinds


def first_column(ctx, target, args, kwargs, name):
    sine = impl.unary.sin(ctx, target, None, name, args[0])
    return ctx.net.add_slice(sine, (0, 0), (2, 1), (1, 1)).get_output(0)


def in_half(ctx, target, args, kwargs, name):
    sine = impl.unary.sin(ctx, target, None, name, args[0])
    return ctx.net.add_cast(sine, trt.float16).get_output(0)


@pytest.mark.parametrize(
    ("converter", "wrong"),
    [(first_column, "(2, 1)@float32"), (in_half, "(2, 3)@float16")],
)
def test_a_wrong_shape_or_dtype_that_later_ops_hide(converter, wrong):
    from debugtrt.checks.converters import check_converters

    model, x, verify = (
        (lambda x: x.sin() + x),
        torch.zeros(2, 3),
        debugtrt.Verify(collect=True),
    )
    listed = []
    hooks = [verify, check_converters, lambda gm, info: listed.append(info.findings)]
    with converter_for(aten.sin.default, converter):
        (found,) = verified(model, x, verify=verify, graph_hooks=hooks)[
            "network_mismatch"
        ]
    assert (found["node"], found["right"], found["wrong"]) == (
        "sin",
        "(2, 3)@float32",
        wrong,
    )
    (static,) = [f for f in listed[-1] if f["kind"] == "converter_failure"]
    assert static["node"] == "sin" and f"gives {wrong} in place of" in static["message"]


@pytest.mark.parametrize(
    ("number", "kind"), [(7, "warning"), (2**24 + 1, "network_mismatch")]
)
def test_integers_held_in_float32_are_a_fault_once_they_are_rounded(number, kind):
    def in_floats(ctx, target, args, kwargs, name):
        return ctx.net.add_cast(args[0], trt.float32).get_output(0)

    verify = debugtrt.Verify(collect=True)
    with converter_for(aten.abs.default, in_floats):
        kinds = verified(
            lambda n: n.abs() + 1, torch.tensor([number, 2]), verify=verify
        )
    assert [found["node"] for found in kinds[kind]] == ["abs_1"]
    assert ("network_mismatch" in kinds) == (kind == "network_mismatch")


def test_errors_too_small_for_any_node_are_caught_in_the_whole():
    def slightly_more(ctx, target, args, kwargs, name):
        return impl.elementwise.mul(ctx, target, None, name, args[0], 1 + 9e-5)

    def model(x):
        for _ in range(12):
            x = x.abs()
        return x

    with converter_for(aten.abs.default, slightly_more):
        found = caught(model, ramp(2, 3) + 2).finding
    assert (found["kind"], found["node"]) == ("network_mismatch", None)
    assert "though each node passes by itself" in found["message"]


def test_a_random_op_that_became_a_constant():
    def sampled_once(ctx, target, args, kwargs, name):
        return get_trt_tensor(ctx, torch.rand(args[0]), name)

    def model(x):
        return x + torch.rand(2, 3, device=x.device)

    with converter_for(aten.rand.default, sampled_once):
        found = caught(model, ramp(2, 3)).finding
    assert (found["node"], found["not_random"]) == ("rand", True)


def test_a_constant_that_overflows_when_it_is_folded():
    norm = nn.BatchNorm1d(2)
    norm.running_mean.fill_(900)
    norm.running_var.fill_(1e-5)
    verify = debugtrt.Verify(collect=True)
    x = torch.tensor([[[900.0, 901.0]] * 2]).half()
    kinds = verified(nn.Sequential(norm).half(), x, verify=verify)
    if RELEASE >= (2, 15):  # it folds in float32
        assert "network_mismatch" not in kinds
        return
    (found,) = kinds["network_mismatch"]
    how = "computes from the weights" if RELEASE == (2, 11) else "folded"
    assert f"a constant that the converter {how} overflows float16" in found["message"]
    assert (found["module"], found["fault_of"]) == ("0", "Torch-TensorRT")
    assert found["converter"].startswith("aten_ops_converters.py:")


def test_large_numbers_that_cancel_in_half_precision_are_no_alarm():
    torch.manual_seed(0)
    norm = nn.BatchNorm1d(8)
    norm.running_mean.uniform_(20, 30)
    x = norm.running_mean[:, None] + torch.randn(4, 8, 50) / 8
    assert not verified(nn.Sequential(norm).half(), x.half())


def test_an_overflow_between_layers_is_a_risk_and_no_fault():
    def root_of_square(ctx, target, args, kwargs, name):
        square = impl.elementwise.mul(ctx, target, None, name, args[0], args[0])
        return impl.unary.sqrt(ctx, target, None, name, square)

    with converter_for(aten.abs.default, root_of_square):
        kinds = verified(torch.abs, torch.full((2,), -400.0).half())
    (found,) = kinds.pop("warning")
    assert "overflows between its layers" in found["message"] and not kinds


def eight_rows(ctx, target, args, kwargs, name):
    """Right for a batch of eight, and for no other."""
    rows = ctx.net.add_slice(args[0], (0, 0), (8, 2), (1, 1)).get_output(0)
    return impl.unary.sin(ctx, target, None, name, rows)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("least", "most", "size", "complaint"),
    [(3, 8, "smallest", "undefined"), (8, 11, "largest", "(8, 2)@float32 in place of")],
)
def test_a_network_that_is_right_at_one_size_only(
    least, most, size, complaint, path, stand_in
):
    dynamic = [{0: Dim("rows", min=least, max=most)}]
    with converter_for(aten.sin.default, eight_rows):
        # 2.11 can't take a dynamic size from `*inputs`
        model = Named(torch.sin) if path == "torch_compile" else torch.sin
        error = caught(model, ramp(8, 2), dynamic=dynamic, path=path)
    assert f"at the {size} size" in str(error) and complaint in str(error)
    assert list(error.finding["shapes"].values()) == [[least if least < 8 else most, 2]]


def test_a_size_that_export_ruled_out_without_saying_so():
    def top_rows(x):
        return x[:6].exp()

    def kinds(dim):
        verify = debugtrt.Verify(collect=True)
        return verified(top_rows, ramp(9, 2), dynamic=[{0: dim}], verify=verify)

    assert not kinds(Dim("rows", min=6, max=12))
    faults = kinds(Dim.DYNAMIC(min=2, max=12)).get("network_mismatch", [])
    assert len(faults) == (RELEASE < (2, 15))  # which clamps the slice
    for found in faults:
        assert found["source"] == line_of(top_rows, "[:6]")
        assert "for inputs_0 (5, 2)" in found["message"]
        assert "Export has silently ruled that size out" in found["message"]


def test_the_summary_names_the_sizes_and_the_budget_caps_them():
    verify = debugtrt.Verify(memory_budget=100 * 4 * 4)
    dynamic = [{0: Dim("rows", min=3, max=10**7)}]
    kinds = verified(
        lambda x: x.lgamma().sin(), ramp(5, 4) + 2, dynamic=dynamic, verify=verify
    )
    (gap,) = kinds.pop("not_checked")
    assert "above inputs_0 (100, 4)" in gap["message"] and not kinds
    assert verify.findings[-1]["sizes"] == [
        "optimal: inputs_0 (5, 4)",
        "smallest: inputs_0 (3, 4)",
        "largest affordable: inputs_0 (100, 4)",
    ]


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x.topk(3),
        lambda x: x.topk(3, sorted=False),
        lambda x: x.argmin(1),
        lambda x: x.argmax(),
        lambda x: x.sort(1),
    ],
)
def test_ties_may_be_broken_either_way(pick):
    kinds = verified(pick, (torch.arange(80.0) % 3).reshape(2, 40))
    assert all("tie tips" in f["message"] for f in kinds.pop("not_checked", ()))
    assert not kinds


def test_a_node_that_cannot_be_evaluated_is_named_and_the_rest_goes_on(monkeypatch):
    from debugtrt.network import evaluation

    def opaque_exp(layer, inputs, *more, real=evaluation.apply_layer, **options):
        if layer.options.get("op") == "EXP":
            raise evaluation.CannotEvaluate("it is a plugin.", layer)
        return real(layer, inputs, *more, **options)

    monkeypatch.setattr(evaluation, "apply_layer", opaque_exp)
    verify = debugtrt.Verify(collect=True)
    with converter_for(aten.sin.default, as_cosine):
        kinds = verified(wave, ramp(2, 3), verify=verify)
    assert [found["node"] for found in kinds["network_mismatch"]] == ["sin"]
    (gap,) = kinds["not_checked"]
    assert f"exp ({line_of(wave, '.exp()')})" in gap["message"]
    assert verify.findings[-1]["nodes"] == 3


def test_a_scalar_that_gains_a_dimension_is_only_a_warning():
    def as_vector(ctx, target, args, kwargs, name):
        total = ctx.net.add_reduce(args[0], trt.ReduceOperation.MAX, 1, True)
        return total.get_output(0)

    with converter_for(aten.amax.default, as_vector):
        kinds = verified(lambda x: x.amax(0), ramp(4))
    (found,) = kinds.pop("warning")
    assert "the shape (1,) in place of ()" in found["message"] and not kinds


def test_the_summary_leads_with_what_was_and_was_not_checked():
    verify = debugtrt.Verify()
    by_export(InBlock(wave), [ramp(2, 3)], graph_hooks=[verify], dryrun=True)
    summary = verify.findings[-1]
    assert summary["message"] == (
        f"Verify checked {summary['graphs']} changed graph(s), 4 node(s) of 1 network(s) on "
        "the CPU. Not checked: 1 engine(s). 0 fault(s) found in what was checked."
    )
