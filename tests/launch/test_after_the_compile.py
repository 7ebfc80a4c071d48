import json
import re

import pytest
import torch
from torch.export import Dim

import calling
import debugtrt
from debugtrt.checks.call_errors import ExplainCalls
from debugtrt.cli import main
from debugtrt.format.sharing import public_finding
from debugtrt.graphs.calls import CallWatch
from support import DEVICE, RELEASE, line_of, python, torch_tensorrt

PROGRAM = calling.__file__
# Other releases may convert `where` rightly, or refuse a call in another place.
pytestmark = pytest.mark.skipif(
    RELEASE != (2, 14) or DEVICE != "cuda", reason="needs 2.14 and the software GPU"
)


def run(folder, *arguments):
    done = python("-m", "debugtrt", "run", "-o", "out", *arguments, cwd=folder)
    return done, debugtrt.load(folder / "out")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    cases = "large_ids", "too_many_rows", "another_dtype", "bad_index"
    return run(tmp_path_factory.mktemp("plain"), PROGRAM, *cases)


def test_calls_that_succeed_leave_nothing(plain):
    assert not plain[1].compiles[0].findings


def test_a_refused_shape_has_the_call_the_input_and_the_cure(plain):
    done, recording = plain
    (found,) = recording.compiles[1].findings
    assert found.place.source == line_of(calling.too_many_rows, "compiled(ones")
    assert (
        "inputs_0 is [64, 3] float32" in found.message and "to 8, 3]" in found.message
    )
    assert "max=64" in found.way_round and found.message in done.stderr


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_the_cure_of_a_size_that_several_axes_share_works(is_dynamic):
    class Attending(torch.nn.Module):
        def forward(self, mask, x, scale):
            return (mask @ x) * scale

    def inputs(rows):
        return tuple(
            torch.ones(shape).cuda() for shape in ((rows, rows), (rows, 4), (4,))
        )

    def compiled(shapes):
        program = torch.export.export(Attending(), inputs(4), dynamic_shapes=shapes)
        return torch_tensorrt.dynamo.compile(
            program, inputs(4), min_block_size=1, graph_hooks=[ExplainCalls()]
        )

    rows = Dim("rows", max=8)
    model = compiled(({0: rows, 1: rows}, {0: rows}, None) if is_dynamic else None)
    found = []
    CallWatch.on(model).listeners.append(found.append)
    with pytest.raises((RuntimeError, AssertionError)):
        model(*inputs(16))
    advised = re.findall(r"(\{.*?\}) for (\w+)", found[0].way_round)
    shapes = {name: eval(text, {"Dim": Dim}) for text, name in advised}
    assert set(shapes) == {"mask", "x"}
    assert compiled({**shapes, "scale": None})(*inputs(16)).shape == (16, 4)


def test_a_refused_tensor_inside_the_model_names_its_op(plain):
    (found,) = plain[1].compiles[2].findings
    assert found.place.source == line_of(calling.widen, "x.repeat")
    assert "[6] float32" in found.message and "[6] float16" in found.message


def test_an_error_in_pytorch_has_its_line_if_it_ends_the_program(plain):
    (found,) = plain[1].compiles[3].findings
    assert (found.kind, found.facts["call"]) == ("call_failed", 2)
    assert found.place.source == line_of(calling.look_up, "index_select")
    assert found.facts["caller"].startswith(line_of(calling.bad_index, "[9]"))


def test_verify_checks_each_call_and_shares_no_value(tmp_path):
    done, recording = run(tmp_path, "--verify", PROGRAM, "large_ids")
    wrong = f"Call 2 ({line_of(calling.large_ids, 'compiled(torch')}) is wrong"
    assert done.returncode == 1 and wrong in done.stderr and not recording.check()
    (calls,) = recording.summary()["calls"]
    assert calls["checked_calls"] == 3
    (found,) = [f for f in recording.compiles[0].findings if f.kind == "call_mismatch"]
    shared = str(public_finding(found).to_dict())
    assert "5000000123" in str(found.to_dict()) and "5000000123" not in shared
    assert "compiled(torch" not in shared


def test_saving_and_loading(tmp_path):
    done, _ = run(tmp_path, PROGRAM, "save")
    assert f"save ({line_of(calling.save, 'model.zip')}) fails" in done.stderr
    assert "torch_tensorrt.load (" not in done.stderr
    done, recording = run(tmp_path, PROGRAM, "load")
    refused = f"Call 2 ({line_of(calling.load, 'ones(5)')}) is refused"
    assert refused in done.stderr and "takes [3] float32" in done.stderr
    assert [f.kind for log in recording.logs for f in log.findings].count("loaded") == 1


def test_a_loaded_engines_error_is_explained_from_its_metadata(tmp_path):
    done, _ = run(tmp_path, PROGRAM, "save_a_division", "divide_by_zero")
    assert (
        f"({line_of(calling.share, '//')})," in done.stderr.rpartition("\nCall 1 ")[2]
    )


def test_fix_sees_later_calls():
    done = python(
        "-m",
        "debugtrt",
        "fix",
        "--json",
        PROGRAM,
        "large_ids",
        "too_many_rows",
        "bad_index",
    )
    wrong, refused, failed = json.loads(done.stdout)["compiles"]
    assert wrong["options"] == {"torch_executed_ops": ["torch.ops.aten.where.self"]}
    assert refused["options"] is None and "max=64" in refused["troubles"][0]
    assert failed["options"] is None and "runs in PyTorch" in failed["troubles"][0]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--calls", "2"], "need --verify"),
        (["--verify", "--save-call", PROGRAM], "exists"),
    ],
)
def test_bad_flags_are_refused(flags, said, tmp_path, capsys):
    assert main(["run", "-o", str(tmp_path), *flags, PROGRAM]) == 2
    assert said in capsys.readouterr().err


ENDINGS = {
    "model(x)": ["fails before the model starts", "mask", "compiled with"],
    "model(x.cpu(), mask=x)": ["the input x is on the CPU", "x.cuda()"],
    "torch_tensorrt.dynamo.refit_module_weights(model, program)": [
        "torch_tensorrt.refit_module_weights (script.py:15) fails",
        "immutable_weights=False",
    ],
    "torch_tensorrt.save(model, 'one.ep', inputs=[x], kwarg_inputs={'mask': x}); assert False": [
        "torch_tensorrt.save (script.py:15) saves the model for the example's sizes only",
    ],
}
MASKED = """
import torch, torch_tensorrt

class Masked(torch.nn.Module):
    def forward(self, x, mask):
        return torch.lgamma(x).copysign(mask).sin()

x, size = torch.rand(4).cuda(), {0: torch.export.Dim("size", min=2, max=8)}
shapes = {"x": size, "mask": size}
program = torch.export.export(Masked(), (x,), {"mask": x + 1}, dynamic_shapes=shapes)
left = {"torch.ops.aten.copysign.Tensor"}
model = torch_tensorrt.dynamo.compile(
    program, [x], kwarg_inputs={"mask": x + 1}, min_block_size=1, torch_executed_ops=left
)
"""


@pytest.mark.parametrize(("ending", "said"), ENDINGS.items())
def test_what_ends_a_program_after_its_compile_is_explained_once(
    ending, said, tmp_path
):
    (tmp_path / "script.py").write_text(MASKED + ending)
    done, recording = run(tmp_path, "script.py")
    answer = recording.why()
    assert done.returncode == 1 and all(words in answer.text for words in said)
    assert "script.py:15" in answer.text and len(recording.check().problems) == 1
