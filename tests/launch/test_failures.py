"""What `run` and `why` say of a program that fails before its compile, or crashes in it."""

import signal

import pytest

import debugtrt
from support import python

START = """
import ctypes, torch, torch_tensorrt
from support import InBlock, by_export
from verifying import converter_for

def crash(*arguments):
    ctypes.string_at(0)
"""
IN_A_CONVERTER = """
with converter_for(torch.ops.aten.sin.default, crash):
    by_export(InBlock(torch.sin), [torch.ones(2)])
"""
IN_THE_BUILDER = """
interpreter = torch_tensorrt.dynamo.conversion._TRTInterpreter.TRTInterpreter
interpreter._create_timing_cache = crash
by_export(InBlock(torch.sin), [torch.ones(2)])
"""


def run(folder, code):
    (folder / "script.py").write_text(START + code)
    done = python("-m", "debugtrt", "run", "-o", "out", "script.py", cwd=folder)
    return done, debugtrt.load(folder / "out").why()


@pytest.mark.parametrize(
    ("code", "running"),
    [
        (IN_A_CONVERTER, "the converter crash, at script.py:7"),
        (IN_THE_BUILDER, "TensorRT's builder"),
    ],
)
def test_a_crash_names_the_signal_the_stage_and_what_ran(code, running, tmp_path):
    done, answer = run(tmp_path, code)
    assert done.returncode == -signal.SIGSEGV
    for text in (done.stderr, answer.text):
        for fact in (
            "SIGSEGV",
            "conversion _run_on_acc_0",
            running,
            "in crash",
            "debugtrt reduce",
        ):
            assert fact in text


def test_the_programs_own_export_is_explained(tmp_path):
    code = (
        "torch.export.export(InBlock(lambda x: x if x.sum() else -x), (torch.ones(2),))"
    )
    done, answer = run(tmp_path, code)
    assert done.returncode == 1 and "1 failed" in done.stderr
    assert answer.text in done.stderr.rpartition("debugtrt: recorded")[2]
    assert done.stderr.count(answer.headline) == 1
    assert (answer.data["error"]["source"], answer.data["error"]["module"]) == (
        "script.py:8",
        "block",
    )
