"""The no-GPU mode of a bare import, in which engines are built and can't run."""

import io
import pickle

import pytest
import torch

import debugtrt
import models
from support import PATHS, by_export, export, on_device, python, torch_tensorrt

pytestmark = pytest.mark.nogpu


@pytest.fixture(autouse=True)
def no_stand_in(monkeypatch):
    monkeypatch.delenv("DEBUGTRT_STAND_IN")


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
def test_calling_the_result_is_a_clear_error(path):
    model, inputs = models.shared()
    with pytest.raises(debugtrt.NoGpuError, match="DEBUGTRT_STAND_IN=1"):
        PATHS[path](model, inputs, pass_through_build_failures=False)(*inputs)


def test_nothing_is_saved_unless_the_mode_was_asked_for(tmp_path):
    model, inputs = on_device(*models.shared())
    compiled, program = by_export(model, inputs), export(model, inputs)
    to_engine = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine
    attempts = [
        lambda: pickle.dumps(compiled._run_on_acc_0),
        lambda: torch.save(compiled, io.BytesIO()),
        compiled.state_dict,
        lambda: torch_tensorrt.save(
            compiled, str(tmp_path / "m.pt2"), arg_inputs=inputs
        ),
        lambda: torch.export.export(compiled, tuple(inputs)),
        lambda: to_engine(program, arg_inputs=inputs),
    ]
    for attempt in attempts:
        with pytest.raises(debugtrt.NoGpuError):
            attempt()
    assert list(tmp_path.iterdir()) == []


def test_asked_for_it_announces_itself_and_saves_what_needs_no_debugtrt():
    code = """if True:
        import pickle, models
        from support import *
        compiled = by_export(*models.shared(), graph_hooks=lambda gm, info: None)
        saved = pickle.dumps(compiled._run_on_acc_0)
        print(len(saved) > 10_000, b"debugtrt" in saved)
        # Everyone else sees the true torch.cuda.
        print(torch.cuda.is_available(), torch.cuda.current_device.__module__)
    """
    done = python("-c", code, DEBUGTRT_COMPUTE_CAPABILITY="8.6", DEBUGTRT_NO_GPU="1")
    assert done.stdout.endswith("True False\nFalse torch.cuda\n"), done.stderr
    (said,) = [
        line for line in done.stderr.splitlines() if line.startswith("debugtrt:")
    ]
    assert "compute capability 8.6" in said and "can't run here" in said


@pytest.mark.smoke
@pytest.mark.skipif(torch.version.cuda is not None, reason="needs a CPU-only torch")
def test_a_torch_without_cuda_is_told_the_cure():
    with pytest.raises(AssertionError, match="Install a CUDA build of torch"):
        torch.ones(1).cuda()


def test_it_can_be_forced_off():
    code = """if True:
        import debugtrt, models
        from support import *
        by_export(*models.shared())
    """
    done = python("-c", code, DEBUGTRT_NO_GPU="0")
    assert done.returncode == 1 and "debugtrt:" not in done.stderr


@pytest.mark.parametrize("name", ["DEBUGTRT_NO_GPU", "DEBUGTRT_COMPUTE_CAPABILITY"])
def test_a_bad_switch_is_named(name, monkeypatch):
    from debugtrt.nogpu import mode

    monkeypatch.setenv(name, "maybe")
    with pytest.raises(ValueError, match=f"{name} is 'maybe'. Set it to"):
        mode.choose()
