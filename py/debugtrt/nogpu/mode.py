"""Whether the no-GPU mode is on, and in which form. Imports torch only to ask it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

SWITCH = "DEBUGTRT_NO_GPU"
STAND_IN = "DEBUGTRT_STAND_IN"
CAPABILITY = "DEBUGTRT_COMPUTE_CAPABILITY"


class NoGpuError(Exception):
    """Something needs a loaded engine, and there is no GPU to load it on.

    Not a RuntimeError, which the torch.compile backend would answer by running eagerly.
    """


@dataclass(frozen=True)
class Mode:
    asked_for: bool
    capability: tuple[int, int]

    def announcement(self) -> str:
        cause = f"{SWITCH} is set" if self.asked_for else "no CUDA device found"
        return (
            f"debugtrt: {cause}; building engines on the CPU for compute capability "
            f"{self.capability[0]}.{self.capability[1]}. They can't run here."
        )


# Set once torch_tensorrt has been imported in the no-GPU mode.
active: Mode | None = None


def choose() -> Mode | None:
    """The mode that this process calls for, or None to use the GPU."""
    import torch

    forced = _flag(SWITCH)
    if forced is False or (forced is None and torch.cuda.is_available()):
        return None
    text = os.environ.get(CAPABILITY) or "8.9"
    match = re.fullmatch(r"(\d+)\.(\d)", text.strip())
    if match is None:
        raise ValueError(f"{CAPABILITY} is {text!r}. Set it to a version such as 8.9.")
    return Mode(bool(forced), (int(match[1]), int(match[2])))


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
