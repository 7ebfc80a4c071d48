"""Compiles in other processes than the first, and processes that end badly."""

import json
import signal

import debugtrt
from support import python

COMPILES = """
import multiprocessing, os, sys
import torch, torch_tensorrt
from debugtrt.nogpu.machine import torch_has_gpu

def build(model=torch.nn.Tanh(), **options):
    x = torch.zeros(2, device="cuda" if torch.cuda.is_available() else "cpu")
    torch_tensorrt.compile(model, "dynamo", [x], **options)
"""


def run(code, folder, *options):
    (folder / "script.py").write_text(COMPILES + code)
    command = "run", "-o", "out", "--set", "min_block_size=1", *options, "script.py"
    return python("-m", "debugtrt", *command, cwd=folder)


def headers(folder):
    files = sorted((folder / "out").glob("compile-*.jsonl"))
    return [json.loads(file.read_text().partition("\n")[0]) for file in files]


def test_forked_and_spawned_workers_are_recorded(tmp_path):
    code = """
if __name__ == "__main__":
    # CUDA does not survive a fork.
    for method in ("spawn" if torch_has_gpu() else "fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=build)
        worker.start()
        worker.join()
"""
    done = run(code, tmp_path)
    assert "recorded 2 compile(s) in out: 2 engine(s)" in done.stderr, done.stderr


def test_the_ranks_of_torchrun_are_recorded(tmp_path):
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2"
    local = (
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    done = run("build()", tmp_path, *launcher, *local)
    assert "recorded 2 compile(s) in out: 2 engine(s)" in done.stderr, done.stderr
    assert sorted(header["rank"] for header in headers(tmp_path)) == ["0", "1"]
    (run_id,) = {header["run"] for header in headers(tmp_path)}
    assert run_id


def test_a_crash_is_told_with_its_stage_and_stack(tmp_path):
    code = """
import ctypes
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

def reads_address_zero(gm, settings):
    ctypes.string_at(0)

ATEN_POST_LOWERING_PASSES.add_pass_with_index(reads_address_zero)
build()
"""
    done = run(code, tmp_path)
    running = debugtrt.load(tmp_path / "out").compile().running
    assert done.returncode == -signal.SIGSEGV
    assert (
        f"the program was killed by SIGSEGV in stage {running.index} (post_lowering "
        "reads_address_zero).\nPython stack"
    ) in done.stderr
    assert " in reads_address_zero\n" in done.stderr
    assert "1 did not finish" in done.stderr


def test_a_full_disk_is_not_blamed_on_the_compile(tmp_path):
    code = """
import resource
for room in (3000, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    build(dryrun=True)
"""
    done = run(code, tmp_path)
    assert done.returncode == 0 and "failed" not in done.stderr, done.stderr
    assert "2 compile(s) ran: 2 succeeded. The recording of 2 in out" in done.stderr
    assert debugtrt.load(tmp_path / "out").check().verdict == "unchecked"


def test_a_pool_does_not_outlive_a_wrong_pass_name(tmp_path):
    code = """
if __name__ == "__main__":
    method = "spawn" if torch_has_gpu() else "fork"
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply(build)
"""
    done = run(code, tmp_path, "--skip-pass", "constant_fould")
    assert done.returncode == 2 and "constant_fold" in done.stderr.splitlines()[-1]
