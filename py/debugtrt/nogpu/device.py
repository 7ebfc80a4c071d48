"""Answer upstream's questions about the GPU. Everyone else sees the true `torch.cuda`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch

from .mode import Mode

_MEMORY = 16 << 30


class Overlay(ModuleType):
    """A module as one importer sees it: the real one, with a few names replaced."""

    def __init__(self, real: ModuleType, **replaced: Any) -> None:
        super().__init__(real.__name__)
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _answers(mode: Mode) -> dict[str, Callable[..., Any]]:
    major, minor = mode.capability
    properties = SimpleNamespace(
        name="no GPU", major=major, minor=minor, total_memory=_MEMORY
    )
    return {
        "current_device": lambda: 0,
        "get_device_capability": lambda device=None: mode.capability,
        "get_device_properties": lambda device=None: properties,
        "mem_get_info": lambda device=None: (_MEMORY, _MEMORY),
    }


def is_upstream(module_name: str) -> bool:
    return module_name.partition(".")[0] == "torch_tensorrt"


def _for_upstream(real: Callable[..., Any], answer: Callable[..., Any]) -> Any:
    def by_caller(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return (answer if is_upstream(caller) else real)(*args, **kwargs)

    return by_caller


@contextmanager
def while_importing(mode: Mode) -> Iterator[None]:
    """Let `import torch_tensorrt` succeed, in upstream's Python-only configuration."""
    # torch._dynamo notes which functions torch.cuda has; it must note the real ones.
    import torch._dynamo

    isfile = os.path.isfile

    def is_file_but_no_runtime(path: Any) -> bool:
        name = Path(os.fsdecode(path)).name
        return not name.startswith(("libtorchtrt", "torchtrt")) and isfile(path)

    with ExitStack() as patches:
        for name, answer in _answers(mode).items():
            wrapper = _for_upstream(getattr(torch.cuda, name), answer)
            patches.enter_context(mock.patch.object(torch.cuda, name, wrapper))
        hidden = _for_upstream(isfile, is_file_but_no_runtime)
        patches.enter_context(mock.patch.object(os.path, "isfile", hidden))
        if not hasattr(torch._C, "_CudaDeviceProperties"):  # used in an annotation
            patches.enter_context(
                mock.patch.object(
                    torch._C, "_CudaDeviceProperties", object, create=True
                )
            )
        yield


def after_import(mode: Mode) -> None:
    """Keep the answers for the upstream modules that ask, and put tensors on the CPU."""
    from torch_tensorrt.dynamo.utils import to_torch_device

    answers = _answers(mode)
    seen_by_upstream = Overlay(torch, cuda=Overlay(torch.cuda, **answers))
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__file__", None) if is_upstream(name) else None
        if path and path.endswith(".py") and vars(module).get("torch") is torch:
            source = Path(path).read_text(encoding="utf-8")
            if any(f"cuda.{question}" in source for question in answers):
                vars(module)["torch"] = seen_by_upstream

    # Imported by value all over upstream, so the function itself has to change.
    to_torch_device.__code__ = _cpu.__code__


def _cpu(device: object) -> torch.device:
    return torch.device("cpu")
