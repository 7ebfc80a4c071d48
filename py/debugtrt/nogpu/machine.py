"""Why torch has no NVIDIA GPU here, when the reason is something that can be mended."""

from __future__ import annotations

import ctypes
import functools
import os
import shutil
import subprocess
import sys
import warnings
from importlib import metadata
from typing import NoReturn

CLASSIC_TENSORRT = (
    "This Torch-TensorRT uses classic TensorRT, which can't build an engine without a "
    "GPU. Install torch-tensorrt-rtx in its place, or use a machine with an NVIDIA GPU."
)


def torch_has_gpu() -> bool:
    """Whether torch sees a real NVIDIA GPU. On ROCm, `torch.cuda` reports an AMD GPU."""
    import torch

    is_software = torch.cuda.Stream.__module__.startswith("debugtrt.")
    return not is_software and torch.cuda.is_available() and not torch.version.hip


def may_have_gpu() -> bool:
    """False if there is surely none. This leaves CUDA uninitialised."""
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # mute the warning that NVML can't start
        count = torch.cuda._device_count_nvml()
    if count >= 0:
        return count > 0
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def explain_missing_cuda() -> None:
    """Add the cure to the error that a torch without CUDA gives for `.cuda()`."""
    import torch

    def refuse() -> NoReturn:
        raise AssertionError(
            f"Torch not compiled with CUDA enabled. torch {torch.__version__} has no cuda "
            "tensors, so debugtrt can't give it a software GPU. Install a CUDA build of "
            "torch, which needs no GPU or driver, or keep the model on the CPU."
        )

    if not torch.version.hip:
        torch.cuda._lazy_init = refuse


def torch_problem() -> str | None:
    """Why torch has no NVIDIA GPU. None if it has one, or if the machine simply has none."""
    import torch

    if torch.version.hip:
        return (
            f"torch {torch.__version__} is built for ROCm, and TensorRT runs only on "
            "NVIDIA GPUs. To run engines, use one, with a CUDA build of torch."
        )
    gpu = None if torch_has_gpu() else _gpu_that_the_driver_sees()
    if gpu is None:
        return None
    if torch.version.cuda is None:
        return (
            f"This machine has a GPU ({gpu}), but torch {torch.__version__} is built "
            "without CUDA. Install a CUDA build of torch."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.partition(",")[0].strip() != "0":
        return (
            f"This machine has a GPU ({gpu}), but torch sees none with "
            f"CUDA_VISIBLE_DEVICES={visible!r}. Unset that to use it."
        )
    return (
        f"This machine has a GPU ({gpu}), but torch can't use it. Check with nvidia-smi "
        f"that the driver supports CUDA {torch.version.cuda}."
    )


def uses_classic_tensorrt() -> bool:
    features = getattr(sys.modules.get("torch_tensorrt"), "ENABLED_FEATURES", None)
    if features is not None:
        return not features.tensorrt_rtx
    # Upstream picks the flavour by the name of its own distribution.
    return _is_installed("torch-tensorrt") and not _is_installed("torch-tensorrt-rtx")


def _is_installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def _gpu_that_the_driver_sees() -> str | None:
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return None
    try:
        listed = subprocess.run(
            [tool, "-L"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=10,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    # GPU 0: NVIDIA H100 (UUID: ...)
    first = listed.stdout.partition("\n")[0]
    return first.partition(": ")[2].partition(" (UUID")[0] or None
