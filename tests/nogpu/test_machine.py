"""Each machine is played by torch's own version fields and an `nvidia-smi` on PATH."""

import pytest
import torch

from debugtrt.nogpu import mode
from support import torch_tensorrt

pytestmark = pytest.mark.nogpu


@pytest.fixture
def driver(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU 0: NVIDIA L4 (UUID: GPU-1)'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_machine_that_has_no_gpu_has_no_problem(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert mode.machine_problem() is None and mode.choose().problem is None


@pytest.mark.parametrize(
    ("cuda", "visible", "words"),
    [
        (None, None, "is built without CUDA"),
        ("13.0", "", "CUDA_VISIBLE_DEVICES=''"),
        ("13.0", None, "the driver supports CUDA 13.0"),
    ],
)
def test_a_gpu_that_torch_does_not_see(cuda, visible, words, driver, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    chosen = mode.choose()
    for text in (mode.machine_problem(), chosen.announcement(), chosen.advice):
        assert "(NVIDIA L4)" in text and words in text


def test_an_amd_gpu_is_no_gpu_for_tensorrt(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "ROCm" in mode.choose().announcement() and "ROCm" in mode.machine_problem()


def test_classic_tensorrt_needs_a_gpu(monkeypatch):
    classic = torch_tensorrt.ENABLED_FEATURES._replace(tensorrt_rtx=False)
    monkeypatch.setattr(torch_tensorrt, "ENABLED_FEATURES", classic)
    assert "Install torch-tensorrt-rtx" in mode.machine_problem()
    assert "building engines" not in mode.choose().announcement()
