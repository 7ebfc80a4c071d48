"""Attaching to a Torch-TensorRT that has some features built in, or lacks a stage."""

import json
import os
import shutil
from pathlib import Path

import pytest

import debugtrt
from debugtrt.patch.fork import fork_files
from debugtrt.patch.fork_modules import FORK_FOLDER
from debugtrt.patch.installed import Folder, installed
from debugtrt.patch.rewrite import rewrite
from debugtrt.patch.table import FEATURES
from support import ROOT, python

OBSERVE = ROOT / "tests/patch/observe.py"
OUR_FOLDERS = [ROOT / name for name in ("py", "tests", "examples")]


def with_features(folder, count):
    """A copy of the installed package, which a process that starts in `folder` imports."""
    root = folder / "torch_tensorrt"
    shutil.copytree(installed().root, root, ignore=shutil.ignore_patterns("include"))
    for path, text in (
        fork_files(installed(), FEATURES[:count]).items() if count else ()
    ):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).unlink() if text is None else (root / path).write_text(text)
    return root


def replace(file: Path, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def observe(*folders):
    path = os.pathsep.join(map(str, (*folders, *OUR_FOLDERS)))
    done = python(OBSERVE, PYTHONPATH=path, DEBUGTRT_STAND_IN="1")
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def on_stock():
    return observe()


# `make series` checks every prefix. The third is the first with a class of ours on `ctx`.
@pytest.mark.parametrize("count", [1, 3])
def test_the_missing_features_are_attached_on_top(count, on_stock, tmp_path):
    with_features(tmp_path, count)
    found = observe(tmp_path)
    assert found["seen"] == on_stock["seen"]
    assert found["home"].startswith("torch_tensorrt.")


def test_a_feature_of_another_version_is_refused_by_name(tmp_path):
    root = with_features(tmp_path, 1)
    assert [f.name for f in rewrite(Folder(root)).built_in] == ["graph_hooks"]
    module = root / FORK_FOLDER / "hooks.py"
    module.write_text(f"{module.read_text()}\n\ndef added_by_upstream(): ...\n")
    assert len(rewrite(Folder(root)).built_in) == 1
    replace(module, "def phase_of(pass_manager", "def phase_of(manager")
    refusal = r"feature graph_hooks.*hooks.py lacks phase_of\(pass_manager\)"
    with pytest.raises(debugtrt.PatchError, match=refusal):
        rewrite(Folder(root))


@pytest.mark.parametrize("first", ["debugtrt.hooks", "debugtrt.GraphHookInfo"])
def test_a_tool_may_be_imported_before_a_fork_that_has_some_features(first, tmp_path):
    with_features(tmp_path, 1)
    code = f"""if True:
        import debugtrt
        {first}
        from support import *
        from torch_tensorrt.dynamo.instrumentation.hook_info import GraphHookInfo
        by_export(InBlock(torch.sin), [torch.ones(2)], graph_hooks=(events := Events()))
        print(isinstance(events[-1], GraphHookInfo), events[-1].report.engines)
    """
    done = python("-c", code, cwd=tmp_path)
    assert done.stdout.endswith("True 1\n"), done.stderr


def test_losing_a_stage_does_not_lose_the_hooks(tmp_path):
    compiler = with_features(tmp_path, 0) / "dynamo/_compiler.py"
    replace(
        compiler, "exported_program.run_decompositions(", "moved(exported_program)("
    )
    with compiler.open("a") as file:
        file.write("\n\ndef moved(program):\n    return program.run_decompositions\n")
    code = """if True:
        from support import *
        from debugtrt.cli import main
        by_export(InBlock(torch.sin), [torch.ones(2)], graph_hooks=(events := Events()))
        print(*dict.fromkeys(info.phase for info in events))
        sys.exit(main(["doctor"]))
    """
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "input pre_lowering post_lowering partition submodule conv" in done.stdout
    assert done.stdout.count("  left out  ") == 3
    assert "3 optional edit(s) left out" in done.stdout and "All is" not in done.stdout
