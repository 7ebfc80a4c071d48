"""Failures whose cause is an option of the compile call."""

from __future__ import annotations

import dataclasses
import re
from contextlib import suppress
from typing import NamedTuple

from torch.fx import GraphModule

from ...format.remedy import Remedy
from ...graphs.frozen import constants_of
from ...graphs.hook_api import Settings
from ...graphs.remedies import setting

# Torch-TensorRT wants this many times an engine's weights, on top of what the process has.
_ROOM_FOR_WEIGHTS = 4
_GIB = 1 << 30
# TensorRT's errors use other names for these options.
_ALSO_CALLED = {
    "workspace_size": r"(?i:workspace)",
    "optimization_level": "BuilderOptimizationLevel",
}


class BadOption(NamedTuple):
    name: str
    remedy: Remedy
    why: str


def bad_option(text: str, settings: Settings, gm: GraphModule) -> BadOption | None:
    """An option that the error's `text` names, and that the user has changed to a plain value."""
    for option in dataclasses.fields(settings):  # type: ignore[arg-type]
        name, default = option.name, option.default
        given = getattr(settings, name)
        is_plain = type(given) in (bool, int) and (
            default is None or type(default) is type(given)
        )
        words = "|".join(filter(None, (rf"\b{name}\b", _ALSO_CALLED.get(name))))
        if not (
            is_plain and given != default and "_" in name and re.search(words, text)
        ):
            continue
        if name != "cpu_memory_budget":
            why = f"{name} is {given}, and its default is {default}"
            return BadOption(name, setting(**{name: default}), why)
        used = _memory_in_use()
        weights = sum(tensor.nbytes for tensor in constants_of(gm).values())
        enough = ((used + _ROOM_FOR_WEIGHTS * weights) * 3 // 2 // _GIB + 1) * _GIB
        why = (
            f"{name} is {given >> 20:,} MiB for the whole process, which has {used >> 20:,} MiB "
            f"already and needs {_ROOM_FOR_WEIGHTS} times the size of an engine's weights on top"
        )
        return BadOption(name, setting(**{name: enough}), why)
    return None


def _memory_in_use() -> int:
    """The process's memory. For a fork, such as a trial of `fix`, its parent's if larger.

    A fork's own figure leaves out the libraries that its parent has loaded.
    """
    import psutil  # type: ignore[import-untyped]  # Torch-TensorRT needs it for this option

    own = psutil.Process()
    used: int = own.memory_info().rss
    with suppress(psutil.Error, AttributeError):
        if own.parent().cmdline() == own.cmdline():
            return max(used, int(own.parent().memory_info().rss))
    return used
