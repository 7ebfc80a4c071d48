"""Whether the no-GPU mode is on, and in which form. Imports torch only to ask it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from . import machine

SWITCH = "DEBUGTRT_NO_GPU"
STAND_IN = "DEBUGTRT_STAND_IN"
CAPABILITY = "DEBUGTRT_COMPUTE_CAPABILITY"

_PATCHED = (
    "torch.cuda's four device queries, torch._C._CudaDeviceProperties and os.path.isfile, "
    "while Torch-TensorRT is being imported",
    "the name torch, in those modules of Torch-TensorRT that ask about the GPU",
    "torch_tensorrt.dynamo.utils.to_torch_device, which gives the CPU",
    "_TRTInterpreter's trt.Runtime and compute capability, so that no plan is loaded",
    "the runtime modules' methods that load, run, copy, profile or serialize an engine",
    "convert_module, interpret_module_to_result and torch_tensorrt.save",
    "how torch traces attention, softmax, log_softmax, lstm, lstm_cell, gru_cell and "
    "bicubic interpolation, when Torch-TensorRT is the caller",
    "torch's CUDA-only attention and LSTM cell ops, which gain CPU kernels",
    "torch.export.load's reading of devices, while debugtrt loads a .pt2",
)


class NoGpuError(Exception):
    """Something needs a loaded engine, and there is no GPU to load it on.

    Not a RuntimeError, which the torch.compile backend would answer by running eagerly.
    """


@dataclass(frozen=True)
class Mode:
    asked_for: bool
    capability: tuple[int, int]

    # Why torch has no GPU, if there is more to it than that the machine has none.
    problem: str | None = None

    def announcement(self) -> str:
        cause = f"{SWITCH} is set" if self.asked_for else "no CUDA device found"
        if machine.uses_classic_tensorrt():
            line = f"debugtrt: {cause}; only dry runs work. {machine.CLASSIC_TENSORRT}"
        else:
            line = (
                f"debugtrt: {cause}; building engines on the CPU for compute capability "
                f"{self.capability[0]}.{self.capability[1]}. They can't run here."
            )
        return f"{line} {self.problem}" if self.problem else line

    @property
    def advice(self) -> str:
        """How to get a GPU."""
        if self.asked_for:
            return f"Unset {SWITCH}, on a machine with a GPU."
        return self.problem or "If this machine has a GPU, check it with nvidia-smi."


# Set once torch_tensorrt has been imported in the no-GPU mode.
active: Mode | None = None


def choose() -> Mode | None:
    """The mode that this process calls for, or None to use the GPU."""
    forced = _flag(SWITCH)
    if forced is False or (forced is None and machine.torch_has_gpu()):
        return None
    text = os.environ.get(CAPABILITY) or "8.9"
    match = re.fullmatch(r"(\d+)\.(\d)", text.strip())
    if match is None:
        raise ValueError(f"{CAPABILITY} is {text!r}. Set it to a version such as 8.9.")
    problem = None if forced else machine.torch_problem()
    return Mode(bool(forced), (int(match[1]), int(match[2])), problem)


def machine_problem() -> str | None:
    """What keeps this machine from using its GPU, or from building without one."""
    problems = [machine.torch_problem()]
    if (active or not machine.torch_has_gpu()) and machine.uses_classic_tensorrt():
        problems.append(machine.CLASSIC_TENSORRT)
    return " ".join(filter(None, problems)) or None


def patched() -> list[str]:
    """All that the mode changes, in Torch-TensorRT and outside it. Empty if it is off."""
    return list(_PATCHED) if active else []


def stand_in_wanted() -> str | None:
    """What runs in each engine's place: "pytorch", "network" or nothing."""
    if os.environ.get(STAND_IN, "").strip().lower() == "network":
        return "network"
    return "pytorch" if _flag(STAND_IN, "1, network or 0") else None


def _flag(name: str, choices: str = "1 or 0") -> bool | None:
    text = os.environ.get(name, "").strip().lower()
    if text in ("", "auto"):
        return None
    if text in ("1", "true", "yes", "on"):
        return True
    if text in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"{name} is {text!r}. Set it to {choices}, or leave it unset.")
