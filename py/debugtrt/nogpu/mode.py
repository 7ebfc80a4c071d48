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
    "os.path.isfile and, with no software GPU, torch.cuda's device queries, while "
    "Torch-TensorRT is being imported",
    "with no software GPU, the name torch in the modules of Torch-TensorRT that ask for one",
    "torch_tensorrt.dynamo.utils.to_torch_device, which gives the CPU for a model there",
    "tensorrt.Runtime and Refitter, TRTInterpreter.run and the engine cache's keys, so that "
    "networks take the place of loaded plans",
    "the runtime's methods that load, run, profile or serialize an engine",
    "interpret_module_to_result, torch_tensorrt.save and load, and torch.export.save",
    "torch.save and, once there is a refittable engine, open, so that a refusal loses no file",
    "how torch traces attention, softmax, log_softmax, lstm, lstm_cell, gru_cell and "
    "bicubic interpolation of CPU tensors, when Torch-TensorRT is the caller",
    "torch's CUDA-only attention and recurrent cell ops, which gain CPU kernels",
    "torch.export.load's reading of devices, while debugtrt loads a .pt2",
)
_PATCHED_FOR_SOFTWARE_GPU = (
    "the CUDA kernel of every op, attention's choice of kernel, and copies of storages",
    "the C functions under torch.cuda, its Stream, Event and CUDAGraph, torch.Generator, "
    "the switch for cuDNN, ProcessGroupNCCL and Triton's driver",
    "the compile functions, to see on which device their tensors are",
)
# Tells the user what the outputs mean when engines run with no GPU.
MEANING = (
    "The numbers are those of the engines' networks, computed on the CPU, and not those of "
    "TensorRT's kernels. Times mean nothing."
)


class NoGpuError(Exception):
    """Something needs a loaded engine, and there is no GPU to load it on.

    It is not a RuntimeError, since the torch.compile backend catches those and runs eagerly.
    """


@dataclass(frozen=True)
class Mode:
    asked_for: bool
    capability: tuple[int, int]

    # Why torch has no GPU, unless the machine simply has none.
    problem: str | None = None

    def announcement(self) -> str:
        cause = f"{SWITCH} is set" if self.asked_for else "no CUDA device found"
        if machine.uses_classic_tensorrt():
            line = f"debugtrt: {cause}; only dry runs work. {machine.CLASSIC_TENSORRT}"
        else:
            where = "on a software GPU" if has_software_gpu else "on the CPU"
            fate = f"They run {where}. {MEANING}"
            line = (
                f"debugtrt: {cause}; building engines on the CPU for compute capability "
                f"{self.capability[0]}.{self.capability[1]}. "
            ) + (fate if stand_in_wanted() else "They can't run here.")
        return f"{line} {self.problem}" if self.problem else line

    @property
    def advice(self) -> str:
        """How to get a GPU."""
        if self.asked_for:
            return f"Unset {SWITCH}, on a machine with a GPU."
        return self.problem or "If this machine has a GPU, check it with nvidia-smi."


# Set once torch_tensorrt has been imported in the no-GPU mode.
active: Mode | None = None
# Set once `cuda` tensors are in host memory, which may be earlier.
has_software_gpu = False


def choose() -> Mode | None:
    """The mode that this process calls for, or None to use the GPU."""
    forced = _flag(SWITCH)
    if forced is False or (forced is None and machine.torch_has_gpu()):
        return None
    return Mode(
        bool(forced), _capability(), None if forced else machine.torch_problem()
    )


def machine_problem() -> str | None:
    """What keeps this machine from using its GPU, or from building without one."""
    problems = [machine.torch_problem()]
    if (active or not machine.torch_has_gpu()) and machine.uses_classic_tensorrt():
        problems.append(machine.CLASSIC_TENSORRT)
    return " ".join(filter(None, problems)) or None


def patched() -> list[str]:
    """All that the mode changes, in Torch-TensorRT and outside it. Empty if it is off."""
    more = _PATCHED_FOR_SOFTWARE_GPU if has_software_gpu else ()
    return [*_PATCHED, *more] if active else []


def stand_in_wanted() -> bool:
    """Whether engines are to run, on their networks, where there is no GPU."""
    says_network = os.environ.get(STAND_IN, "").strip().lower() == "network"
    return says_network or bool(_flag(STAND_IN))


def start_software_gpu(may_ask_the_driver: bool) -> None:
    """Give `torch.cuda` a software GPU, if that is wanted and there is no real one.

    Asking the driver fixes which GPUs the process sees, and breaks CUDA after a fork. So until
    Torch-TensorRT is imported, which asks the driver anyway, the software GPU starts only if it is
    clear without asking that there is no GPU.
    """
    global has_software_gpu
    if has_software_gpu or not stand_in_wanted() or _flag(SWITCH) is False:
        return
    import torch

    if torch.version.cuda is None:
        machine.explain_missing_cuda()
    elif not (machine.torch_has_gpu if may_ask_the_driver else machine.may_have_gpu)():
        from . import cuda

        cuda.install(_capability())
        has_software_gpu = True


def _capability() -> tuple[int, int]:
    text = os.environ.get(CAPABILITY) or "8.9"
    match = re.fullmatch(r"(\d+)\.(\d)", text.strip())
    if match is None:
        raise ValueError(f"{CAPABILITY} is {text!r}. Set it to a version such as 8.9.")
    return int(match[1]), int(match[2])


def _flag(name: str) -> bool | None:
    text = os.environ.get(name, "").strip().lower()
    if text in ("", "auto"):
        return None
    if text in ("1", "true", "yes", "on"):
        return True
    if text in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"{name} is {text!r}. Set it to 1 or 0, or leave it unset.")
