"""Saving and loading with no GPU. A file gets the real thing, or stays as it was."""

import gc
import pickle
import textwrap

import pytest
import torch
from torch import nn

import debugtrt
from debugtrt.format.kernels import read_plan
from support import DEVICE, RELEASE, by_export, export, python, torch_tensorrt

pytestmark = [
    pytest.mark.nogpu,
    pytest.mark.skipif(RELEASE < (2, 14), reason="stock can't pickle a Python runtime"),
]
X = torch.linspace(-1, 1, 16, device=DEVICE).reshape(2, 8)
OLD = b"the model that took a week"


@pytest.mark.smoke
def test_a_saved_model_is_the_real_plan_and_runs_in_another_process(tmp_path):
    model, rows = nn.Linear(8, 3).to(DEVICE), torch.export.Dim("rows", min=2, max=5)
    program = torch.export.export(model, (X,), dynamic_shapes=({0: rows},))
    compiled = torch_tensorrt.dynamo.compile(program, [X], min_block_size=1)
    shapes = {"dynamic_shapes": ({0: rows},)}
    torch_tensorrt.save(compiled, str(tmp_path / "m.pt2"), arg_inputs=[X], **shapes)
    torch.save(compiled, tmp_path / "m.pt")
    x = X.repeat(2, 1)
    torch.save((x, model(x).detach()), tmp_path / "expected.pt")
    assert read_plan(compiled._run_on_acc_0.serialized_engine).rows
    for name in ("m.pt2", "m.pt"):
        assert b"debugtrt.nogpu" not in (tmp_path / name).read_bytes()

    code = """if True:
        import debugtrt, torch, torch_tensorrt
        x, y = torch.load("expected.pt")
        torch.testing.assert_close(torch_tensorrt.load("m.pt2").module()(x), y)
        torch.testing.assert_close(torch.load("m.pt", weights_only=False)(x), y)
    """
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_plan_with_no_network_is_refused(tmp_path, monkeypatch):
    file = str(tmp_path / "m.pt2")
    torch_tensorrt.save(by_export(nn.Linear(8, 3), [X]), file, retrace=False)
    gc.collect()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    with pytest.raises(debugtrt.NoGpuError, match="has none for this plan"):
        torch_tensorrt.load(file)


def test_no_weights_reach_the_cache_until_a_plan_is_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiled = by_export(nn.Linear(8, 3), [X])
    compiled(X)
    assert not list(tmp_path.iterdir())
    pickle.dumps(compiled._run_on_acc_0)
    (kept,) = tmp_path.glob("debugtrt/*/*")
    assert kept.parent.stat().st_mode & 0o077 == 0


def test_a_refittable_engine_is_never_saved_and_costs_no_file(tmp_path):
    model, file = nn.Linear(8, 3), tmp_path / "model"
    compiled = by_export(model, [X], immutable_weights=False)
    to_engine = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine

    def into_open_file(write):
        with file.open("wb") as stream:
            write(stream)

    attempts = [
        lambda: torch.save(compiled, file),
        lambda: torch_tensorrt.save(compiled, str(file), arg_inputs=[X]),
        lambda: torch_tensorrt.save(compiled, str(file), retrace=False),
        lambda: into_open_file(lambda stream: torch.save(compiled, stream)),
        lambda: into_open_file(lambda s: pickle.dump([bytes(1 << 20), compiled], s)),
        lambda: into_open_file(
            lambda stream: stream.write(
                to_engine(export(model, [X]), arg_inputs=[X], immutable_weights=False)
            )
        ),
    ]
    for attempt in attempts:
        file.write_bytes(OLD)
        with pytest.raises(debugtrt.NoGpuError, match="refittable"):
            attempt()
        assert file.read_bytes() == OLD
    for path in (file, tmp_path / "new"):
        path.write_bytes(compiled._run_on_acc_0.serialized_engine)
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == OLD


def test_torchscript_is_refused_and_never_gets_pytorchs_ops():
    with pytest.raises(debugtrt.NoGpuError, match=r"C\+\+ runtime"):
        torch.jit.trace(by_export(nn.Linear(8, 3), [X]), X)


SAVES_EVERY_WAY = """
    import os, pickle, torch, torch_tensorrt

    x = torch.ones(2, 8)
    compiled = torch_tensorrt.compile(torch.nn.Linear(8, 3).eval(), inputs=[x])
    torch_tensorrt.save(compiled, "a", arg_inputs=[x])
    torch.save(compiled, "draft")
    os.replace("draft", "b")
    torch.jit.trace(compiled, x).save("c")
    with open("d", "wb") as file:
        pickle.dump(compiled.state_dict(), file)
    torch.export.save(torch.export.export(compiled, (x,)), "new.pt2")
    torch.save(x, "results.pt")
    assert torch_tensorrt.load("a").module()(x).shape == (2, 3)
    assert torch.load("b", weights_only=False)(x).shape == (2, 3)
    print("went on to the end")
"""


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--check-converters"],
        pytest.param(["run", "--set", "dryrun=true"], marks=pytest.mark.slow),
        ["fix"],
    ],
)
def test_a_compile_that_debugtrt_changed_replaces_no_file(command, tmp_path):
    script = textwrap.dedent(SAVES_EVERY_WAY)
    if command == ["fix"]:  # which gives it an engine, by a smaller min_block_size
        script = script.replace('torch.jit.trace(compiled, x).save("c")', "")
    (tmp_path / "program.py").write_text(script)
    for name in "abcd":
        (tmp_path / name).write_bytes(OLD)
    done = python(
        "-m", "debugtrt", *command, "program.py", cwd=tmp_path, TMPDIR=tmp_path
    )
    assert "went on to the end" in done.stdout + done.stderr, done.stderr
    assert [(tmp_path / name).read_bytes() for name in "abcd"] == [OLD] * 4
    assert (tmp_path / "results.pt").exists() and not (tmp_path / "new.pt2").exists()
    assert "debugtrt: a is left as it was" in done.stderr
