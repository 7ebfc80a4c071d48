import os
import pty
import subprocess
import sys

import pytest
import torch

import debugtrt
import models
import troubles
from debugtrt.nogpu.machine import torch_has_gpu
from support import Events, InBlock, by_export, export, line_of, python

SCRIPT = """\
import os, sys, threading
print("torch" in sys.modules, __name__, sys.argv[1:])
os.chdir("/")
import torch, torch_tensorrt

def broken(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y.cos()

x = torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu")
print(round(torch.compile(broken, backend="tensorrt")(x).item()))
model = torch.nn.Tanh()
threading.Thread(target=torch_tensorrt.compile, args=(model, "dynamo", [x])).start()
sys.exit(7)
"""


def run(*arguments, cwd):
    return python("-m", "debugtrt", "run", *arguments, cwd=cwd)


@pytest.mark.smoke
@pytest.mark.parametrize(
    "target", [["script.py"], ["-m", "script"]], ids=["file", "module"]
)
def test_an_unmodified_program(target, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    flags = ["-o", "out", "--set", "min_block_size=1"]
    done = run(*flags, *target, "-o", "x y", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (7, "False __main__ ['-o', 'x y']\n1\n"), (
        done.stderr
    )
    assert (
        "recorded 3 compile(s) in out: 3 engine(s), 0 op(s) left to PyTorch.\n100% of "
        in done.stderr
    )
    assert "1 graph break(s)" in done.stderr
    assert done.stderr.endswith(
        "Next: debugtrt stages out\ndebugtrt: Failed. The program exited with status 7.\n"
    )
    assert debugtrt.load(tmp_path / "out").check().verdict == "failed"
    said = done.stderr.partition("debugtrt: recorded")[2]
    assert ("Times mean nothing" in said) == (not torch_has_gpu())
    assert debugtrt.load(tmp_path / "out").why("cos").data["source"] == "script.py:9"


def test_an_excluded_op_that_no_graph_has_is_named(tmp_path):
    torch.export.save(export(torch.nn.Tanh(), [torch.ones(2)]), tmp_path / "model.pt2")
    flags = ["--set", "dryrun=yes", "--set", "torch_executed_ops=tanh.default,atn.tanh"]
    done = run(*flags, "model.pt2", cwd=tmp_path)
    assert "1 op(s) left to PyTorch" in done.stderr
    assert done.stderr.count("did nothing") == 1
    assert "=atn.tanh did nothing" in done.stderr


def test_checking_converters_lists_every_failure_and_builds_nothing(tmp_path):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)

    def twice_wrong(x):
        top = x.topk(3).values * 2
        wide = x.sin().cos()
        return top, wide.topk(2).values + 1

    torch.export.save(
        export(InBlock(twice_wrong), [torch.ones(9)]), tmp_path / "model.pt2"
    )
    done = run("--check-converters", "-o", "out", "model.pt2", cwd=tmp_path)

    compile_ = debugtrt.load(tmp_path / "out").compile()
    lines = [line_of(twice_wrong, text) for text in ("x.topk", "wide.topk")]
    assert sorted(finding.place.source for finding in compile_.findings) == lines
    assert done.returncode == 1 and done.stderr.count("at least 2 dimensions") == 2
    assert compile_.status == "compiled" and not compile_.layers
    assert 'torch_executed_ops={"torch.ops.aten.topk.default"}' in done.stderr


@pytest.mark.parametrize("family", ["resnet", "llama"])
def test_checking_converters_raises_no_false_alarm(family):
    from debugtrt.checks.converters import check_converters

    events = Events()
    by_export(
        *models.FAMILIES[family](), dryrun=True, graph_hooks=[check_converters, events]
    )
    assert events.of("submodule") and events[-1].findings == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Say what to run"),
        (["missing.py"], "does not exist"),
        (["-m", "missing"], "no module named"),
        (["text.pt2"], "is no .pt2 archive"),
        (["zip.pt2"], "torch.export.save"),
        (["-o", "text.pt2", "empty.py"], "Choose another folder"),
        (["--set", "min_blok_size=1", "empty.py"], "Did you mean 'min_block_size'?"),
        (["--set", "dryrun=flase", "empty.py"], "dryrun takes true, false or a file"),
        (["notes.ipynb"], "jupyter nbconvert --to script notes.ipynb"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, tmp_path):
    (tmp_path / "text.pt2").write_text("not a model")
    (tmp_path / "zip.pt2").write_bytes(b"PK\x05\x06" + bytes(18))
    (tmp_path / "empty.py").touch()
    (tmp_path / "notes.ipynb").write_text('{"cells": []}')
    done = run(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert message in done.stderr.splitlines()[-1]


def test_progress_is_shown_until_the_terminal_goes_away(tmp_path):
    torch.export.save(
        export(InBlock(torch.sin), [torch.ones(2)]), tmp_path / "model.pt2"
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "debugtrt", "run", "model.pt2"]
    command += ["--set", "min_block_size=1"]
    with subprocess.Popen(command, stderr=theirs, cwd=tmp_path) as process:
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal:
            while b"decomposition run_decompositions\r" not in output:
                output += terminal.read(4096)
    assert process.returncode == 0
    assert debugtrt.load(tmp_path / "debugtrt-recording").compile().status == "compiled"
