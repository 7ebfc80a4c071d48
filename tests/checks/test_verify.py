import json

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import debugtrt
from support import (
    DEVICE,
    PATHS,
    RELEASE,
    InBlock,
    by_export,
    extra_pass,
    line_of,
    python,
)
from verifying import (
    COSINE,
    Named,
    Wave,
    by_kind,
    caught,
    ramp,
    retargeting,
    scaling,
    verified,
    wave,
)

# isort: split
import torch_tensorrt
from torch_tensorrt.dynamo import lowering

aten = torch.ops.aten


@pytest.mark.parametrize("path", PATHS)
def test_error_names_stage_node_line_and_errors(path, stand_in):
    x = ramp(3, 4)
    with extra_pass(COSINE):
        error = caught(wave, x, path=path)

    shifted = x.exp() + 1
    gap = (shifted.cos() - shifted.sin()).abs()
    found = error.finding
    assert isinstance(error, debugtrt.GraphHookError)
    assert (found["stage"], found["node"]) == ("faulty", "cos_default")
    assert (found["source"], found["module"]) == (line_of(wave, ".sin()"), "block")
    assert found["absolute_error"] == pytest.approx(gap.max().item(), 1e-4)
    assert found["relative_error"] == pytest.approx(
        (gap / shifted.sin().abs()).max().item(), 1e-3
    )
    headline = str(error).splitlines()[0]
    for fact in (
        "faulty",
        "cos_default",
        found["source"],
        "absolute error",
        "relative error",
    ):
        assert fact in headline
    assert "skip_passes('faulty')" in str(error)


def test_pre_lowering_pass_is_checked_with_the_real_weights():
    manager = lowering.ATEN_PRE_LOWERING_PASSES
    faulty = retargeting(aten.tanh.default, aten.relu.default)
    manager.add_pass_with_index(faulty, None)
    try:
        found = caught(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), ramp(2, 4)).finding
    finally:
        manager.passes.remove(faulty)
    assert (found["phase"], found["stage"], found["module"]) == (
        "pre_lowering",
        "faulty",
        "1",
    )


@pytest.mark.parametrize("path", PATHS)
def test_wrong_decomposition_is_traced_to_the_users_op(path, monkeypatch, stand_in):
    def model(x):
        soft = functional.softplus(x.cos() + 1)
        return soft + 2

    table = lowering._decompositions.TORCH_TRT_DECOMPOSITIONS
    monkeypatch.setitem(table, aten.softplus.default, lambda x, *_: (x.exp() + 2).log())
    found = caught(model, ramp(3, 4), path=path).finding
    assert (found["phase"], found["node"]) == ("decomposition", "log")
    assert found["source"] == line_of(model, "softplus")


def test_collect_reports_each_fault_once_and_the_recording_has_them(tmp_path):
    verify = debugtrt.Verify(collect=True)
    hooks = [verify, debugtrt.Recorder(tmp_path)]
    with extra_pass(COSINE), extra_pass(scaling(aten.exp.default, 2)):
        kinds = verified(wave, ramp(3, 4), verify=verify, graph_hooks=hooks)

    assert [found["stage"] for found in kinds.pop("mismatch")] == ["faulty", "rescale"]
    assert not kinds
    (journal,) = tmp_path.glob("*.jsonl")
    for found in verify.findings:
        assert (
            json.dumps(found, separators=(",", ":"), allow_nan=False)
            in journal.read_text()
        )


@pytest.mark.parametrize(
    ("dtype", "factor", "tolerances", "passes"),
    [
        (torch.float32, 1 + 1e-6, {}, True),
        (torch.float32, 1.003, {}, False),
        (torch.float16, 1.003, {}, True),
        (torch.float16, 1.1, {}, False),
        (torch.float32, 1.003, {"rtol": 0.01}, True),
        (torch.float32, 1.003, {"atol": 0.1}, True),
        (torch.float32, 1 + 1e-6, {"rtol": 0, "atol": 0}, False),
    ],
)
def test_tolerances(dtype, factor, tolerances, passes):
    verify = debugtrt.Verify(collect=True, **tolerances)
    with extra_pass(scaling(aten.exp.default, factor)):
        kinds = verified(torch.exp, ramp(3, 4).to(dtype), verify=verify)
    assert list(kinds) == ([] if passes else ["mismatch"])


@pytest.mark.parametrize("value", [-1, float("nan"), "0.1"])
def test_bad_tolerance_is_refused(value):
    with pytest.raises(ValueError, match="Give a number"):
        debugtrt.Verify(rtol=value)


def test_nan_and_infinity_that_the_model_makes_are_no_alarm():
    assert not verified(lambda x: (x.log() * 2, 1 / (x - x)), ramp(3, 5))


def test_integer_outputs_are_exact():
    with extra_pass(retargeting(aten.add.Tensor, aten.sub.Tensor)):
        found = caught(lambda n: n + 1, torch.full((4,), 2**60)).finding
    assert found["absolute_error"] == 2


def test_tie_tipped_by_rounding_is_not_checked():
    with extra_pass(scaling(aten.abs.default, 1 + 1e-6)):
        kinds = verified(lambda x: x.abs() > 1, ramp(3, 4))
    (found,) = kinds.pop("not_checked")
    assert "near tie at gt" in found["message"] and not kinds


@pytest.mark.parametrize("path", PATHS)
def test_dynamic_shapes_are_checked_and_stay_dynamic(path, stand_in):
    def model(x):
        return wave(x).reshape(x.shape[0] * 2, 2)

    if path == "torch_compile":  # 2.11 can't take a dynamic size from `*inputs`
        model = Named(model)
    shapes = []

    def note(gm, info):
        if info.phase == "compiled":
            shapes.append(
                list(gm.graph.find_nodes(op="placeholder"))[-1].meta["val"].shape
            )

    verify, dynamic = debugtrt.Verify(), [{0: Dim("rows", min=2, max=9)}]
    options = {"path": path, "dynamic": dynamic}
    assert not verified(
        model, ramp(3, 4), verify=verify, graph_hooks=[verify, note], **options
    )
    assert not str(shapes[0][0]).isdigit()
    with extra_pass(COSINE):
        assert caught(model, ramp(3, 4), **options).finding["stage"] == "faulty"


def test_input_specs_with_no_tensor():
    spec = torch_tensorrt.Input(min_shape=(2, 4), opt_shape=(3, 4), max_shape=(8, 4))
    options = {
        "inputs": [spec],
        "graph_hooks": [debugtrt.Verify()],
        "min_block_size": 1,
    }
    with (
        extra_pass(COSINE),
        pytest.raises(debugtrt.VerificationError, match="of 12 elements"),
    ):
        torch_tensorrt.compile(Wave().to(DEVICE), **options)


def test_nested_keyword_and_constant_inputs():
    class Mixed(nn.Module):
        def forward(self, pair, times, *, rows, table):
            return {"sum": (pair[0] - pair[1]) * times, "picked": table[rows]}

    args = ([ramp(2, 3).to(DEVICE), ramp(3).to(DEVICE)], 3)
    kwargs = {
        "rows": torch.tensor([4, 0], device=DEVICE),
        "table": ramp(5, 2).to(DEVICE),
    }
    program = torch.export.export(Mixed(), args, kwargs)
    verify, reordered = debugtrt.Verify(), dict(reversed(kwargs.items()))
    torch_tensorrt.dynamo.compile(
        program, arg_inputs=args, kwarg_inputs=reordered, graph_hooks=[verify]
    )
    assert not by_kind(verify) and verify.findings[-1]["graphs"] >= 1


@pytest.mark.skipif(RELEASE < (2, 12), reason="2.11 refuses a complex input")
@pytest.mark.parametrize("path", PATHS)
def test_complex_lowering(path, stand_in):
    def rotate(x, turn):
        pairs = torch.view_as_complex(x.sin().reshape(3, 2, 2))
        return torch.view_as_real(pairs * turn).flatten(1)

    inputs = ramp(3, 4), torch.polar(torch.ones(3, 2), ramp(3, 2))
    assert not verified(rotate, *inputs, path=path)
    with extra_pass(COSINE):
        assert caught(rotate, *inputs, path=path).finding["stage"] == "faulty"


@pytest.mark.skipif(RELEASE < (2, 12), reason="2.11 refuses a complex input")
def test_a_complex_output_is_right_or_said_to_be_pairs(stand_in):
    z, verify = torch.polar(torch.ones(3, 2), ramp(3, 2)), debugtrt.Verify()
    compiled = by_export(InBlock(lambda z: z * z), [z], graph_hooks=[verify])
    (output,) = torch.utils._pytree.tree_leaves(compiled(z.to(DEVICE)))
    assert list(by_kind(verify)) == ([] if output.is_complex() else ["warning"])


def test_autocast_loosens_the_tolerance_and_no_more():
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16), Wave())
    options = {
        "enable_autocast": True,
        "use_explicit_typing": True,
        "autocast_low_precision_type": torch.bfloat16,
    }
    assert not verified(model, ramp(2, 16), **options)
    with extra_pass(COSINE):
        assert caught(model, ramp(2, 16), **options).finding["stage"] == "faulty"


def test_truncated_doubles():
    assert not verified(wave, ramp(3, 4).double(), truncate_double=True, dryrun=False)


@torch.library.custom_op("verify_test::engine_only", mutates_args=())
def engine_only(x: torch.Tensor) -> torch.Tensor:
    raise NotImplementedError("only a converter can run this")


engine_only.register_fake(torch.empty_like)
OPAQUE = torch.ops.verify_test.engine_only.default


def test_stage_that_cannot_run_is_not_checked_and_shares_later_blame():
    verify = debugtrt.Verify(collect=True)
    hide = retargeting(aten.sin.default, OPAQUE, "hide")
    with extra_pass(hide), extra_pass(retargeting(OPAQUE, aten.cos.default, "reveal")):
        kinds = verified(wave, ramp(3, 4), verify=verify)

    assert [found["stage"] for found in kinds["not_checked"]] == ["hide"]
    assert "only a converter can run this" in kinds["not_checked"][0]["message"]
    assert (
        "reveal), or the unchecked hide before it," in kinds["mismatch"][0]["message"]
    )


def test_model_that_cannot_run_passes_nothing():
    verify = debugtrt.Verify()
    kinds = verified(lambda x: engine_only(x.sin()), ramp(3, 4), verify=verify)
    assert list(kinds) == ["not_checked"] and verify.findings[-1]["graphs"] == 0


def test_running_out_of_memory_fails_no_compile_and_passes_nothing(monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr("debugtrt.checks.verify.succession.difference", exhausted)
    verify = debugtrt.Verify()
    by_export(InBlock(wave), [ramp(3, 4)], graph_hooks=[verify], dryrun=True)
    assert {found["kind"] for found in verify.findings} == {"not_checked"}
    assert "gave up on this compile after MemoryError" in verify.findings[0]["message"]


def test_branches_of_cond():
    def choose(x):
        return torch.cond(
            x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.exp() + 1, (x,)
        )

    def in_branches(gm, settings):
        for part in gm.children():
            if isinstance(part, torch.fx.GraphModule):
                COSINE(part, settings)
        return gm

    assert "mismatch" not in verified(choose, ramp(3, 4) + 1)
    with extra_pass(in_branches):
        found = caught(choose, ramp(3, 4) + 1).finding
    assert (found["stage"], found["node"]) == ("in_branches", "cos_default")


@pytest.mark.nogpu
@pytest.mark.parametrize(
    "options", [{}, {"use_fast_partitioner": False}, {"require_full_compilation": True}]
)
def test_stand_ins_never_pass_for_engines(options, stand_in):
    verify = debugtrt.Verify()
    by_export(InBlock(wave), [ramp(3, 4)], graph_hooks=[verify], **options)
    unchecked, summary = verify.findings
    assert unchecked["message"] == "1 engine(s) were not run: there is no GPU."
    assert summary["engines"] == 0


SCRIPT = """
import torch, torch_tensorrt
from torch_tensorrt.dynamo.lowering.passes._aten_lowering_pass import _aten_lowering_pass
import support

@_aten_lowering_pass
def tan_for_sin(gm, settings):
    for node in gm.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default):
        node.target = torch.ops.aten.tan.default
    return gm

support.by_export(support.InBlock(lambda x: x.sin()), [torch.ones(2, 2)])
"""


def test_run_verify_finds_the_pass_and_skip_pass_confirms_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = "-m", "debugtrt", "run", "--verify"
    failed = python(*command, "-o", "a", "script.py", cwd=tmp_path)
    assert failed.returncode == 1
    assert (
        "(post_lowering tan_for_sin) changed output 0: sin (script.py:12)"
        in failed.stderr
    )

    passed = python(
        *command, "-o", "b", "--skip-pass", "tan_for_sin", "script.py", cwd=tmp_path
    )
    assert passed.returncode == 0 and "0 fault(s) found" in passed.stderr
    stages = python("-m", "debugtrt", "stages", "b", cwd=tmp_path).stdout
    assert any(
        "tan_for_sin" in line and "skipped" in line for line in stages.splitlines()
    )
