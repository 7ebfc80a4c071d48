"""Let Torch-TensorRT import with no driver, and work on a model that is on the CPU.

Upstream puts every tensor on the GPU. Here a compile stays where its program's tensors
are: on the software GPU if any is a `cuda` tensor, and otherwise on the CPU. Without a
software GPU, upstream alone is told that there is a GPU, and others see the true `torch.cuda`.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from ..patch.live import decorate
from . import cuda, mode
from .mode import Mode

# Where the tensors of the compile under way are: "cuda", "cpu", or "" if it was given none.
_compiling_on: ContextVar[str | None] = ContextVar("compiling_on", default=None)
# The attribute in which a runtime module remembers that.
COMPILED_ON = "compiled_on"


class Overlay(ModuleType):
    """A module as one importer sees it: the real one, with a few names replaced."""

    def __init__(self, real: ModuleType, **replaced: Any) -> None:
        super().__init__(real.__name__)
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _answers(chosen: Mode) -> dict[str, Callable[..., Any]]:
    properties = cuda.properties(chosen.capability)
    return {
        "current_device": lambda: 0,
        "get_device_capability": lambda device=None: chosen.capability,
        "get_device_properties": lambda device=None: properties,
        "mem_get_info": lambda device=None: (cuda.MEMORY, cuda.MEMORY),
    }


_STREAMS: dict[str, Any] = {
    "Stream": cuda.Stream,
    "current_stream": lambda device=None: cuda.Stream(stream_id=0),
    "default_stream": lambda device=None: cuda.Stream(stream_id=0),
    "stream": lambda stream: stream,
}


def is_upstream(module_name: str) -> bool:
    return module_name.partition(".")[0] == "torch_tensorrt"


def _for_upstream(real: Callable[..., Any], answer: Callable[..., Any]) -> Any:
    def by_caller(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return (answer if is_upstream(caller) else real)(*args, **kwargs)

    return by_caller


@contextmanager
def while_importing(chosen: Mode) -> Iterator[None]:
    """Let `import torch_tensorrt` succeed, in upstream's Python-only configuration."""
    # torch._dynamo notes which functions torch.cuda has; it must note the real ones.
    import torch._dynamo

    isfile = os.path.isfile

    def is_file_but_no_runtime(path: Any) -> bool:
        name = Path(os.fsdecode(path)).name
        return not name.startswith(("libtorchtrt", "torchtrt")) and isfile(path)

    with ExitStack() as patches:
        for name, answer in ({} if mode.has_software_gpu else _answers(chosen)).items():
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


def after_import(chosen: Mode) -> None:
    from torch_tensorrt import _compile
    from torch_tensorrt.dynamo import _compiler, _tracer, utils
    from torch_tensorrt.dynamo.backend import backends

    decorate(utils.to_torch_device, _where_the_program_is)
    if not mode.has_software_gpu:
        _answer_upstream_alone(_answers(chosen) | _STREAMS)
        return
    for function in (
        _compile.compile,
        _compile.save,
        _tracer.trace,
        _compiler.compile,
        _compiler.convert_exported_program_to_serialized_trt_engine,
        backends.aot_torch_tensorrt_aten_backend,
    ):
        decorate(function, _noting_the_device)


def _answer_upstream_alone(answers: dict[str, Callable[..., Any]]) -> None:
    seen_by_upstream = Overlay(torch, cuda=Overlay(torch.cuda, **answers))
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__file__", None) if is_upstream(name) else None
        if path and path.endswith(".py") and vars(module).get("torch") is torch:
            source = Path(path).read_text(encoding="utf-8")
            if any(f"cuda.{question}" in source for question in answers):
                vars(module)["torch"] = seen_by_upstream


def compiling_on() -> str:
    """`"cuda"` or `"cpu"`, or `""` if the compile's tensors do not tell."""
    return (_compiling_on.get() or "") if mode.has_software_gpu else "cpu"


def _where_the_program_is(usual: Callable[..., Any]) -> Callable[..., Any]:
    def to_torch_device(device: Any) -> Any:
        return torch.device("cpu") if compiling_on() == "cpu" else usual(device)

    return to_torch_device


def _noting_the_device(function: Callable[..., Any]) -> Callable[..., Any]:
    def noted(*args: Any, **kwargs: Any) -> Any:
        if _compiling_on.get() is not None:  # one of these functions calls another
            return function(*args, **kwargs)
        found = set(_devices_in((args, kwargs)))
        token = _compiling_on.set(next((d for d in ("cuda", "cpu") if d in found), ""))
        try:
            return function(*args, **kwargs)
        finally:
            _compiling_on.reset(token)

    return noted


def _devices_in(value: Any) -> Iterator[str]:
    inside: Any = ()
    if isinstance(value, torch.Tensor):
        yield value.device.type
    elif isinstance(value, torch.nn.Module):
        yield from (vars(module).get(COMPILED_ON, "") for module in value.modules())
        inside = [*value.parameters(), *value.buffers()]
    elif isinstance(value, torch.export.ExportedProgram):
        # Look at the traced values and not the weights, which `offload_module_to_cpu` may have
        # moved.
        inside = [node.meta.get("val") for node in value.graph.nodes]
    elif isinstance(value, (list, tuple, dict)):
        inside = value.values() if isinstance(value, dict) else value
    for item in inside:
        yield from _devices_in(item)


class CudaMeansCpu(TorchFunctionMode):
    """Makes upstream's runtime leave CPU inputs where they are, and put outputs on the CPU."""

    def __init__(self, says_is_cuda: bool) -> None:
        super().__init__()
        self._says_is_cuda = says_is_cuda

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.cuda:
            return args[0]
        if func == _is_cuda():
            return self._says_is_cuda
        if kwargs and "device" in kwargs:
            kwargs = kwargs | {"device": "cpu"}
        return func(*args, **(kwargs or {}))


@functools.cache
def _is_cuda() -> Any:
    return vars(torch._C.TensorBase)["is_cuda"].__get__
