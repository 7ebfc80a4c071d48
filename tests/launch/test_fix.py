import json
import signal
import subprocess
import sys
import time

import pytest
import torch

import troubles
from debugtrt.launch.fix.answer import as_text
from debugtrt.launch.fix.job import hold
from debugtrt.launch.fix.trial import result_of
from support import RELEASE, ROOT, InBlock, export, python

PROGRAM = ROOT / "tests" / "launch" / "to_be_fixed.py"
CASES = ["two_failures", "wrong_numbers", "crash", "too_small", "hopeless"]
CASES += ["two_graphs", "autocast_overflows", "invalid_size", "sound", "unchecked"]
TOPK = "torch.ops.aten.topk.default"


def fix(*arguments):
    return python("-m", "debugtrt", "fix", *arguments)


@pytest.fixture(scope="module")
def done():
    return fix("--json", PROGRAM, *CASES)


@pytest.fixture(scope="module")
def found(done):
    return dict(zip(CASES, json.loads(done.stdout)["compiles"], strict=True))


def text_of(done, call):
    data = {**json.loads(done.stdout), "compiles": [call]}
    return "\n".join(as_text(data, "model.py", False))


@pytest.mark.nogpu
def test_the_program_runs_once_despite_crashes(done):
    assert done.stderr.count("The program starts.") == 1


def test_no_option_mends_an_engine_that_is_invalid_at_some_size(done, found):
    call = found["invalid_size"]
    assert call["options"] is None
    text = text_of(done, call)
    assert "invalid at the smallest size" in text and "bug report" not in text


def test_two_failures_need_both_ops(done, found):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    call = found["two_failures"]
    pool = "torch.ops.aten._adaptive_avg_pool2d.default"
    assert call["options"] == {"torch_executed_ops": [pool, TOPK]}
    assert eval(f"dict({call['code']})") == {"torch_executed_ops": {pool, TOPK}}
    lost = {str(t["options"]): t["lost_because"] for t in call["tried"]}
    assert "topk (to_be_fixed.py:" in lost[str({"torch_executed_ops": [pool]})]
    text = text_of(done, call)
    assert "after        2 engine(s), 57.1% of ops in TensorRT" in text
    assert "4 node(s) of 2 network(s)" in text


@pytest.mark.nogpu
def test_it_says_what_was_not_checked(found):
    assert found["sound"]["not_checked"] == [
        "1 engine(s) were not run: there is no GPU."
    ]


def test_building_is_not_enough_and_the_programs_own_exclusions_stay(found):
    call = found["wrong_numbers"]
    assert "is converted wrongly" in call["troubles"][0]
    ops = ["torch.ops.aten.cos.default", "torch.ops.fixing.forgets.default"]
    assert call["options"] == {"torch_executed_ops": ops}


def test_a_crash_that_names_no_op_is_bisected(found):
    call = found["crash"]
    assert call["troubles"][0].startswith("crash in conversion")
    assert call["options"] == {
        "torch_executed_ops": ["torch.ops.fixing.crashes.default"]
    }


def test_a_model_that_compiles_gets_more_into_tensorrt(found):
    call = found["too_small"]
    assert (call["options"], call["troubles"]) == ({"min_block_size": 1}, [])
    assert call["before"] == {
        "engines": 0,
        "tensorrt_percent": 0,
        "tensorrt_work_percent": None,
    }
    assert call["after"] == {
        "engines": 1,
        "tensorrt_percent": 50,
        "tensorrt_work_percent": None,
    }


def test_none_found(done, found):
    troubles.skip_if_mended(troubles.in_decomposition)
    assert (done.returncode, json.loads(done.stdout)["options"]) == (1, None)
    text = text_of(done, found["hopeless"])
    assert text.startswith("No options found")
    assert "failure in decomposition" in text
    assert "debugtrt reduce" in text


def test_graphs_of_one_torch_compile_share_their_options(found):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    call = found["two_graphs"]
    ops = {"torch.ops.aten.sort.default", TOPK}
    assert eval(f"dict({call['code']})") == {"options": {"torch_executed_ops": ops}}
    assert call["graphs"] == 2
    assert not any("Graph 1" in gap for gap in call["not_checked"])


@pytest.mark.skipif(RELEASE < (2, 13), reason="autocast's options differ")
def test_it_uses_the_precision_remedies_that_are_options(found):
    call = found["autocast_overflows"]
    assert "overflows" in call["troubles"][-1]
    assert call["code"].startswith(("autocast_excluded_nodes=", "autocast_low_prec"))
    assert call["after"]["engines"] == 1
    assert any(line.startswith("CheckPrecision") for line in call["checked"])


def test_a_sound_compile_needs_nothing(done, found):
    assert (found["sound"]["options"], found["sound"]["tried"]) == ({}, [])
    assert text_of(done, found["sound"]).startswith("Nothing to change")


def test_each_compile_has_its_verdict(done, found):
    cases = ("wrong_numbers", "crash", "sound", "unchecked")
    assert [found[case]["verdict"] for case in cases] == [
        "failed",
        "failed",
        "passed",
        "unchecked",
    ]
    assert "Nothing to change" not in text_of(done, found["unchecked"])


def test_without_fork_only_a_crash_runs_the_program_again(tmp_path, monkeypatch):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    command = [sys.executable, str(PROGRAM), "no_fork", "two_graphs", "crash_or_hang"]
    excluded = {"torch_executed_ops": ["torch.ops.fixing.stops.default"]}
    with hold(command, [], tmp_path, time.monotonic() + 900) as program:

        def troubles_with(options, build=True, patience=600):
            return result_of(program.run((options, build), patience), build).troubles

        program.next_call()
        assert troubles_with({})[0].place.op == TOPK
        assert not troubles_with({"torch_executed_ops": [TOPK]})
        for _ in range(2):
            program.resume({})
            program.next_call()
        assert not troubles_with(excluded)
        assert "SIGABRT" in troubles_with({})[0].message
        assert program.starts == 1
        assert not troubles_with(excluded, build=False)
        assert troubles_with({"disable_tf32": True}, patience=2)[0].kind == "hang"
        assert program.starts == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    model = InBlock(lambda x: x.sigmoid().topk(8).values * 2)
    torch.export.save(export(model, [torch.randn(64)]), tmp_path / "model.pt2")
    arguments = ["fix", "model.pt2", "--set", "min_block_size=1"]
    with subprocess.Popen(
        [sys.executable, "-m", "debugtrt", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # Once it has working options, it looks for fewer engines.
        next(x for x in process.stderr if f'{TOPK}"}}, use_fast_partitioner' in x)
        process.send_signal(signal.SIGINT)
        answer = process.communicate()[0]
    assert process.returncode == 130
    assert f'\n    torch_executed_ops={{"{TOPK}"}}\n' in answer
    assert "Stopped early: interrupted" in answer


@pytest.mark.parametrize(
    ("code", "flags", "said"),
    [
        ("raise SystemExit(3)", [], "exited with status 3 before it began a compile"),
        ("import time; time.sleep(600)", ["--budget", "0.5"], "out of time"),
    ],
)
def test_a_program_that_never_compiles(code, flags, said, tmp_path):
    (tmp_path / "script.py").write_text(code)
    done = fix(*flags, tmp_path / "script.py")
    assert done.returncode == 1
    assert said in done.stdout
