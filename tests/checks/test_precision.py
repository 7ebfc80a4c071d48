import json

import pytest
import torch
import torch.nn.functional as F
import torch_tensorrt
from torch import nn

import debugtrt
from support import PATHS, RELEASE, ROOT, Applying, InBlock, by_export, line_of, python

# isort: split
import tensorrt as trt  # Torch-TensorRT provides this name

AUTOCAST = {"enable_autocast": True, "autocast_low_precision_type": torch.float16}


def findings(model, *inputs, path=by_export, **options):
    check = debugtrt.CheckPrecision(collect=True)
    model = model if isinstance(model, nn.Module) else InBlock(model)
    path(model, inputs, dryrun=True, graph_hooks=[check], **options)
    json.dumps(check.findings, allow_nan=False)
    assert check.findings[-1]["kind"] == "summary", check.findings
    return check.findings


def alarms(*args, **kwargs):
    found = findings(*args, **kwargs)
    assert "not_checked" not in {each["kind"] for each in found}, found
    return [each for each in found if each["kind"] == "precision"]


def normalize(x):
    energy = (x * x).mean(-1, keepdim=True)
    return x * torch.rsqrt(energy + 1e-3)


def large():
    return torch.full((2, 4), 300.0)


@pytest.mark.parametrize("path", PATHS)
def test_an_overflow_is_named_and_remedies_are_measured(path, stand_in):
    (found,) = alarms(normalize, large().half(), path=PATHS[path])
    assert (found["source"], found["module"]) == (line_of(normalize, "x * x"), "block")
    assert (found["cause"], found["range"]) == ("overflow", [90000, 90000])
    assert found["absolute_error"] == pytest.approx(1)
    bfloat16, kept = found["remedies"]
    assert bfloat16["works"] and bfloat16["absolute_error"] < 0.01
    assert (kept["modules"], kept["options"]) == (["block"], None)


def test_it_raises_and_the_recording_has_the_finding(tmp_path):
    hooks = [debugtrt.CheckPrecision(), debugtrt.Recorder(tmp_path)]
    with pytest.raises(debugtrt.VerificationError, match="overflows") as raised:
        by_export(InBlock(normalize), [large().half()], graph_hooks=hooks)
    assert "bfloat16 in place of float16: off by" in str(raised.value)
    assert '"precision"' in next(tmp_path.glob("*.jsonl")).read_text()


def test_an_underflow_is_blamed_and_not_the_division_by_it():
    def unit(x):
        squares = x * x
        return x / squares.sum(-1, keepdim=True).sqrt()

    (found,) = alarms(unit, torch.full((2, 4), 1e-4).half())
    assert (found["cause"], found["source"]) == ("underflow", line_of(unit, "x * x"))


def test_lost_digits():
    def variance(x):
        of_squares, mean = (x * x).mean(-1), x.mean(-1)
        return of_squares - mean * mean

    (found,) = alarms(variance, (torch.linspace(-1, 1, 16)[None] + 100).half())
    assert (found["cause"], found["source"]) == ("digits", line_of(variance, "return"))


def masked(scores, keep):
    mask = (1 - keep) * -3e4 * 4
    weighted = scores * 100
    return (weighted + mask).softmax(-1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_an_infinite_mask_is_no_alarm(dtype):
    scores, keep = torch.tensor([[[0.01, 0.02, 0.0]], [[1, 1, 0]]]).to(dtype)
    assert not alarms(masked, scores.clone(), keep.clone())


def test_nor_does_it_take_the_blame_for_a_later_overflow():
    scores, keep = torch.tensor([[[700, 1, 0]], [[1, 1, 0]]]).half()
    (found,) = alarms(masked, scores.clone(), keep.clone())
    assert found["source"] == line_of(masked, "* 100")


def test_a_clamp_to_the_dtypes_limit_does_not_hide_an_overflow():
    def clamped(x):
        limit = torch.finfo(x.dtype).max
        grown = x * 400
        return grown.clamp(-limit, limit) / 1000

    (found,) = alarms(clamped, large().half())
    assert found["source"] == line_of(clamped, "* 400")


def test_ties_and_random_numbers_are_no_alarm():
    def pick(x):
        return (x + 8).argmax(-1), x + torch.rand_like(x)

    x = torch.tensor([[1.0, 1.001]]).half()
    assert not [f for f in findings(pick, x) if f["kind"] == "precision"]


def test_a_node_close_to_the_limit_is_listed_once():
    def square(x):
        return (x * x).relu().sqrt()

    warning, _ = findings(square, torch.full((4,), 200.0).half())
    assert (warning["kind"], warning["node"]) == ("warning", "mul")
    assert "61% of float16's limit" in warning["message"]


def test_a_float32_model_is_previewed_and_nothing_is_raised():
    check = debugtrt.CheckPrecision()
    by_export(InBlock(normalize), [large()], dryrun=True, graph_hooks=[check])
    found, summary = check.findings
    assert (found["preview"], found["dtype"]) == (True, "float16")
    assert found["source"] == line_of(normalize, "x * x")
    assert "In bfloat16 the worst output would be off by" in summary["message"]


def three_steps():
    return nn.Sequential(Applying(torch.abs), Applying(normalize), Applying(torch.sin))


def test_only_the_modules_that_need_it_are_kept():
    (found,) = alarms(three_steps(), large().half())
    assert found["remedies"][1]["modules"] == ["1"]


@pytest.mark.skipif(RELEASE < (2, 13), reason="autocast's options differ")
def test_the_remedies_for_autocast_work_in_a_real_compile():
    (found,) = alarms(three_steps(), large(), **AUTOCAST)
    bfloat16, excluded = (remedy["options"] for remedy in found["remedies"])
    assert bfloat16 == {"autocast_low_precision_type": "torch.bfloat16"}
    assert excluded == {"autocast_excluded_nodes": [r"1(\.|$)"]}
    assert "by autocast_low_precision_type=torch.bfloat16:" in found["tried"][0]
    mended = eval(f"dict({found['way_round']})")
    assert not alarms(three_steps(), large(), **{**AUTOCAST, **mended})
    assert not alarms(three_steps(), large(), **AUTOCAST, **excluded)


@pytest.mark.skipif(RELEASE < (2, 13), reason="autocast's options differ")
def test_the_flag_of_run(tmp_path):
    program = ROOT / "tests" / "launch" / "to_be_fixed.py"
    arguments = ["run", "--precision", "-o", tmp_path, program, "autocast_overflows"]
    done = python("-m", "debugtrt", *arguments)
    summary = done.stderr.partition("debugtrt: recorded")[2]
    assert done.returncode == 1
    assert "overflows" in summary and "bfloat16 in place of float16" in summary


@torch.library.custom_op("precision::magnitude", mutates_args=())
def magnitude(x: torch.Tensor) -> torch.Tensor:
    return x.abs()


magnitude.register_fake(torch.empty_like)


@torch_tensorrt.dynamo.conversion.dynamo_tensorrt_converter(
    torch.ops.precision.magnitude.default
)
def root_of_the_square(ctx, target, args, kwargs, name):
    square = ctx.net.add_elementwise(args[0], args[0], trt.ElementWiseOperation.PROD)
    return ctx.net.add_unary(square.get_output(0), trt.UnaryOperation.SQRT).get_output(
        0
    )


def test_a_converters_own_values_are_followed_to_the_outputs():
    (found,) = alarms(lambda x: magnitude(x) + 1, large().half())
    assert "unless TensorRT fuses them" in found["message"]
    assert "precision.magnitude" in found["way_round"]
    assert not alarms(lambda x: F.hardtanh(magnitude(x)), large().half())
    warning, _ = findings(lambda x: magnitude(x) + 1, (large() / 1.5).half())
    assert warning["message"].startswith("A layer of magnitude")


@pytest.mark.skipif(RELEASE not in ((2, 13), (2, 14)), reason="they fold it in float16")
def test_a_folded_constant_overflows_in_a_real_build():
    norm = nn.BatchNorm2d(1)
    norm.running_mean.fill_(1000)
    norm.running_var.fill_(1e-4)
    x = torch.tensor([[[[1000.0, 1001.0]]]]).half()
    with pytest.raises(debugtrt.VerificationError, match="in a constant") as raised:
        by_export(InBlock(norm.half()), [x], graph_hooks=[debugtrt.CheckPrecision()])
    assert "unless" not in raised.value.finding["message"]


@pytest.mark.parametrize("bias", [True, False])
def test_an_overflow_in_the_last_column_of_a_wide_layer(bias):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 9000, bias=bias)).eval()
    assert not alarms(model, large())
    model[0].weight.data[-1] = 100
    (found,) = alarms(model, large())
    assert (found["module"], found["cause"]) == ("0", "overflow")
    (found,) = alarms(model.half(), large().half())
    assert (found["module"], found["cause"]) == ("0", "overflow")


def test_many_overflowing_modules_are_all_found_in_few_runs(monkeypatch):
    from debugtrt.checks.precision import spread

    usual, runs = spread.execute, []
    monkeypatch.setattr(
        spread, "execute", lambda *a, **k: runs.append(1) or usual(*a, **k)
    )
    blocks = (Applying(lambda x: normalize(x * 300)) for _ in range(25))
    (found,) = alarms(nn.Sequential(*blocks), torch.ones(2, 4).half())
    kept = found["remedies"][-1]
    assert kept["works"] and len(kept["modules"]) == 25 and len(runs) < 15
