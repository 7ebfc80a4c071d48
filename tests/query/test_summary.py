import functools
import json
import shutil

import pytest
import torch

import debugtrt
from debugtrt.cli import main
from programs import by_dynamo, exported
from support import (
    DEVICE,
    by_torch_compile,
    extra_pass,
    line_of,
    python,
    torch_tensorrt,
)

pytestmark = pytest.mark.usefixtures("stand_in")

BREAKS = """
    def helper(x):
        print("in the helper")
        return x.cos()

    def block(x):
        x = helper(x.relu())
        if x.sum() > 0:
            return x.lgamma().exp()
        return x
"""
GUARDED = """
    def block(x, mode):
        return x * len(mode)
"""
LOOP = """
    def block(x):
        for _ in range(2):
            x = x.relu()
            print("in a loop")
        return x
"""


def printed(capsys, recording):
    capsys.readouterr()
    assert main(["summary", str(recording.path)]) == 0
    return capsys.readouterr().out


def of(items, *keys):
    return [tuple(item[key] for key in keys) for item in items]


@pytest.mark.smoke
def test_each_graph_break_and_recompile_has_its_line(tmp_path, capsys):
    recording = by_dynamo(tmp_path, BREAKS, [(4,), (8,)])
    summary = recording.summary()

    # The helper breaks its caller's graph, and then its own, which has no op.
    assert of(summary["breaks"], "function", "source")[:3] == [
        ("block", "model.py:2"),
        ("helper", "model.py:2"),
        ("block", "model.py:7"),
    ]
    assert len(summary["breaks"]) == len(torch._dynamo.graph_break_reasons)
    assert "print" in summary["breaks"][0]["explanation"]
    assert "Data-dependent" in summary["breaks"][2]["reason"]
    assert "expected 4, actual 8" in summary["recompiles"][0]["reason"]
    assert of(
        summary["graphs"], "function", "source", "ops", "engines", "tensorrt_share"
    )[:4] == [
        ("block", "model.py:5", 1, 1, 100),
        ("helper", "model.py:2", 1, 1, 100),
        ("block", "model.py:6", 2, 1, 100),
        ("block", "model.py:7", 2, 1, 50),
    ]
    assert of(summary["change_first"], "kind", "source") == [
        ("fallback", "model.py:8"),
        ("break", "model.py:2"),
        ("break", "model.py:7"),
    ]
    text = printed(capsys, recording)
    assert text.count("Data-dependent branching:") == 1 and "0,4" in text
    assert main(["summary", "--json", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out) == summary


def test_recompiles_are_grouped_up_to_the_limit(tmp_path, capsys):
    calls = [(4, "x" * length) for length in range(2, 7)]
    with torch._dynamo.config.patch(recompile_limit=3):
        recording = by_dynamo(tmp_path, GUARDED, calls)
    summary = recording.summary()

    assert of(summary["rows"], "kind", "count") == [
        ("graph", 3),
        ("recompile", 2),
        ("limit", 1),
    ]
    assert of(summary["change_first"], "kind") == [("limit",)]
    assert "block hit the recompile limit" in printed(capsys, recording)


def test_recompiles_on_different_guards_are_rows_of_their_own(tmp_path):
    source = "def block(x, mode1, mode2):\n    return x * len(mode1 + mode2)\n"
    calls = [(4, "a", "a"), (4, "bb", "a"), (4, "bb", "ccc")]
    rows = by_dynamo(tmp_path, source, calls).summary()["rows"]

    first, second = (row["reason"] for row in rows if row["kind"] == "recompile")
    assert "mode1" in first and "mode2" in second


def test_a_run_with_no_graph_says_why(tmp_path):
    recording = by_dynamo(tmp_path, LOOP)

    assert of(recording.summary()["eager"], "function", "source") == [
        ("block", "model.py:4")
    ]
    assert not recording.summary()["breaks"]
    assert of(recording.check().problems, "kind") == [("nothing_compiled",)]
    assert recording.why().kind == "unchecked"
    with pytest.raises(debugtrt.RecordingError, match="summary"):
        recording.stages()


def test_a_break_under_fullgraph_is_a_failure(tmp_path):
    recording = by_dynamo(tmp_path, BREAKS, fullgraph=True)

    assert of(recording.summary()["raised"], "source") == [("model.py:2",)]
    assert ("failure", ["model.py:2"]) in of(
        recording.check().problems, "kind", "where"
    )
    assert recording.why().headline.startswith("Tracing block failed")


def test_a_failure_that_the_backend_swallows_ran_eagerly(tmp_path, capsys):
    source = "def block(x):\n    return x.sin()\n"

    def refuse(gm, settings):
        raise RuntimeError("no")

    with extra_pass(refuse):
        recording = by_dynamo(tmp_path, source, pass_through_build_failures=False)

    assert of(recording.summary()["graphs"], "ran_eagerly", "ops", "tensorrt_ops") == [
        (True, 1, 0)
    ]
    assert "failed, and ran eagerly" in printed(capsys, recording)


def test_a_backend_of_the_users_is_followed_and_torchs_own_is_not(tmp_path):
    x = torch.ones(4, device=DEVICE)

    def backend(gm, inputs):
        options = {"dryrun": True, "min_block_size": 1}
        return torch_tensorrt.dynamo.backend.torch_tensorrt_backend(
            gm, inputs, options=options
        )

    with debugtrt.hooks(debugtrt.Recorder(tmp_path)), torch.no_grad():
        torch.compile(lambda x: print(x.shape) or x + 1, backend="eager")(x)
        compiled = torch.compile(lambda x: print("first") or x.sin(), backend=backend)
        compiled(x)
    compiled(torch.ones(8, device=DEVICE))  # outside the block

    summary = debugtrt.load(tmp_path).summary()
    assert summary["dynamo_recorded"] and not summary["recompiles"]
    assert '"first"' in summary["breaks"][0]["code"]


def test_without_dynamos_file_the_gap_is_stated(tmp_path):
    recording = by_dynamo(tmp_path / "a", BREAKS)
    packed = shutil.make_archive(tmp_path / "packed", "zip", recording.path)
    assert debugtrt.load(packed).summary() == recording.summary()

    recording.logs[0].file.unlink()
    summary = debugtrt.load(recording.path).summary()
    assert not summary["dynamo_recorded"] and "not recorded" in summary["notes"][-1]
    assert of(summary["breaks"], "source") == [("model.py:2",), ("model.py:7",)]


def test_the_advice_puts_a_cause_before_the_small_blocks_that_it_makes(tmp_path):
    source = "def block(x):\n    return x.sin().lgamma().cos().sin().cos()\n"
    summary = exported(tmp_path, source, min_block_size=2).summary()

    assert (
        summary["totals"]["tensorrt_share"] == 60 and "would run" in summary["headline"]
    )
    first, second = summary["change_first"]
    assert "aten.lgamma.default" in first["what"] and "min_block_size=2" in second["do"]


@pytest.mark.slow
def test_a_serialized_engine_counts_though_nothing_is_partitioned(tmp_path):
    code = """if True:
        import sys, torch, debugtrt, torch_tensorrt
        x = torch.ones(4)
        with debugtrt.hooks(debugtrt.Recorder(sys.argv[1])):
            torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
                torch.export.export(torch.nn.ReLU(), (x,)), arg_inputs=[x], min_block_size=1
            )
    """
    done = python("-c", code, tmp_path, DEBUGTRT_NO_GPU="1")
    assert done.returncode == 0, done.stderr
    totals = debugtrt.load(tmp_path).summary()["totals"]
    assert (totals["engines"], totals["tensorrt_share"]) == (1, 100)


def test_an_old_recording_has_a_summary(sample):
    summary = debugtrt.load(sample).summary()
    assert of(summary["graphs"], "status") == [("compiled",), ("failed",)]
    assert summary["dynamo_recorded"] and "topk" in summary["change_first"][0]["what"]


def _decorated(function):
    @functools.wraps(function)
    def wrapper(self, *args):
        return function(self, *args)

    return wrapper


class Decorated(torch.nn.Module):
    @_decorated
    def forward(self, x):
        return x.sin()


def test_a_decorated_forward_goes_by_its_own_name(tmp_path):
    by_torch_compile(
        Decorated(),
        [torch.ones(2)],
        dryrun=True,
        graph_hooks=debugtrt.Recorder(tmp_path),
    )
    line = line_of(Decorated, "@_decorated")
    recording = debugtrt.load(tmp_path)

    assert of(recording.summary()["graphs"], "function", "source") == [
        ("Decorated.forward", line)
    ]
    assert recording.compile().title == f"Decorated.forward ({line})"


@pytest.mark.slow
def test_each_recompile_of_a_pretrained_generate_has_its_reason(tmp_path):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    options = {"dryrun": True, "graph_hooks": debugtrt.Recorder(tmp_path)}
    model.eval().to(DEVICE)
    model.forward = torch.compile(model.forward, backend="tensorrt", options=options)
    model.generate(torch.tensor([[464, 17050, 531]], device=DEVICE), max_new_tokens=4)
    summary = debugtrt.load(tmp_path).summary()

    assert {graph["function"] for graph in summary["graphs"]} == {
        "GPT2LMHeadModel.forward"
    }
    assert len(summary["recompiles"]) == len(summary["graphs"]) - 1 >= 1
    assert all("mismatch" in found["reason"] for found in summary["recompiles"])


def test_a_compile_that_ends_the_program_did_not_run_eagerly(stand_in, tmp_path):
    def exits(gm, settings):
        raise SystemExit(2)

    with extra_pass(exits), pytest.raises(SystemExit):
        by_dynamo(tmp_path, "def block(x):\n    return x.sin()\n")
    (graph,) = debugtrt.load(tmp_path).summary()["graphs"]
    assert (graph["status"], graph["ran_eagerly"]) == ("failed", False)
