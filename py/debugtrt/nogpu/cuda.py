"""`torch.cuda` on the software GPU: one device, on which all work is done at once.

Most replacements are of the C functions under `torch.cuda`. Its Python functions stay the
real ones, which Dynamo knows by identity and a program may have imported by name.
"""

from __future__ import annotations

import ctypes
import importlib
import itertools
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from . import tensors
from .mode import NoGpuError

MEMORY = 16 << 30
_CUDA_TYPE = 1  # of c10::DeviceType
_stream_ids = itertools.count(1)


def properties(capability: tuple[int, int]) -> SimpleNamespace:
    """What `get_device_properties` gives. Only the compute capability means anything.

    It is not an instance of a debugtrt class, since it may be pickled with an engine's module.
    """
    return SimpleNamespace(
        major=capability[0],
        minor=capability[1],
        name="software GPU",
        gcnArchName="software GPU",
        uuid="00000000-0000-0000-0000-000000000000",
        total_memory=MEMORY,
        multi_processor_count=1,
        max_threads_per_multi_processor=1536,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=49152,
        L2_cache_size=0,
        warp_size=32,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _always(answer: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


class Event(torch.Event):
    """An event that records the host's time, since all earlier work has already finished."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Event:
        return super().__new__(cls, device=tensors.CPU)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._moment: float | None = None

    def record(self, stream: Any = None) -> None:
        self._moment = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        if self._moment is None or end_event._moment is None:
            raise ValueError("Record both events before asking for the time between.")
        return float(end_event._moment - self._moment) * 1000

    query = _always(True)
    wait = synchronize = _nothing


class Stream(torch.Stream):
    """A stream that is only an id, since there is never any work to wait for."""

    priority = 0

    def __new__(cls, *args: Any, stream_id: int | None = None, **kwargs: Any) -> Stream:
        number = next(_stream_ids) if stream_id is None else stream_id
        return super().__new__(
            cls, stream_id=number, device_index=0, device_type=_CUDA_TYPE
        )

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def __enter__(self) -> Stream:
        _current.outer = (*_current.outer, _current.stream_id)
        _current.stream_id = self.stream_id
        return self

    def __exit__(self, *error: object) -> None:
        _current.stream_id, _current.outer = _current.outer[-1], _current.outer[:-1]

    query = _always(True)
    wait_event = wait_stream = synchronize = _nothing


class _Current(threading.local):
    stream_id = 0
    outer: tuple[int, ...] = ()  # the streams to return to, the innermost last


_current = _Current()


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """`torch.Generator`. A `cuda` generator is a CPU generator that reports a `cuda` device."""

    device = tensors.CUDA

    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type != "cuda":
            return torch._C.Generator(device)
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        pass


def _refusing(what: str, instead: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NoGpuError(f"The software GPU can't run {what}. {instead}")

    return refuse


def _select_device(index: int) -> int:
    if index > 0:
        raise RuntimeError(
            f"CUDA error: invalid device ordinal. The program asks for cuda:{index}, and "
            "the software GPU is cuda:0 alone."
        )
    return 0


def _select_stream(stream_id: int, **device: int) -> None:
    _current.stream_id = stream_id


def _named(name: str, function: Any) -> Any:
    def named(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    named.__name__ = named.__qualname__ = name
    return tensors.hidden_from_dynamo(named)


_MOST_METHODS = 96


def _answer_for_the_driver() -> None:
    """Replace three virtual methods of the C++ object through which torch asks the driver.

    A backward pass asks `hasPrimaryContext`, and pinned memory needs the other two. Python
    has no way to override them, so the object gets an edited copy of its method table. The
    order of the methods is read from the header that this torch was built with.
    """
    home = Path(torch.__file__).parent
    header = home / "include/ATen/detail/AcceleratorHooksInterface.h"
    if sys.platform != "linux" or not header.exists():
        return
    names = re.findall(r"(?m)^ *virtual [^(]*?(~?\w+)\(", header.read_text("utf-8"))
    slots = [names[0], *names]  # the destructor takes two
    get_hooks = ctypes.CDLL(
        str(home / "lib/libtorch_cpu.so")
    )._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    hooks = get_hooks()
    before = 2  # entries that precede the methods, for `dynamic_cast`
    word = ctypes.sizeof(ctypes.c_void_p)
    table = (ctypes.c_void_p * (before + _MOST_METHODS))()
    ctypes.memmove(table, hooks[0] - before * word, ctypes.sizeof(table))
    allocator = ctypes.CDLL(str(home / "lib/libc10.so"))._ZN3c1015GetCPUAllocatorEv
    methods = {
        "hasPrimaryContext": ctypes.CFUNCTYPE(ctypes.c_bool)(_always(False)),
        "init": ctypes.CFUNCTYPE(None)(_nothing),
        "getPinnedMemoryAllocator": allocator,
    }
    for name, method in methods.items():
        table[before + slots.index(name)] = ctypes.cast(method, ctypes.c_void_p)
    # Never freed: C++ destroys the object through the table, after Python has shut down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((table, methods)))
    hooks[0] = ctypes.addressof(table) + before * word


def install(capability: tuple[int, int]) -> None:
    tensors.install(capability)
    _answer_for_the_driver()
    for kind in (Event, Stream, Generator, _AnyGenerator):
        for method in vars(kind).values():
            tensors.hidden_from_dynamo(getattr(method, "__func__", method))
    cuda: Any = torch.cuda
    # Dynamo refuses one function under two names, so each name gets a function of its own.
    for name, replacement in {
        "_cuda_getDeviceCount": _always(1),
        "_cuda_getDevice": _always(0),
        "_cuda_setDevice": _select_device,
        "_cuda_exchangeDevice": _select_device,
        "_cuda_maybeExchangeDevice": _select_device,
        "_cuda_getDefaultStream": _always((0, 0, _CUDA_TYPE)),
        "_cuda_getCurrentStream": lambda index: (_current.stream_id, 0, _CUDA_TYPE),
        "_cuda_setStream": _select_stream,
        "_cuda_memoryStats": lambda index: {},
        "_cuda_synchronize": _nothing,
        "_cuda_sleep": _nothing,
        "_cuda_emptyCache": _nothing,
        "_cuda_ipc_collect": _nothing,
        "_cuda_resetPeakMemoryStats": _nothing,
        "_cuda_resetAccumulatedMemoryStats": _nothing,
        "_cuda_setMemoryFraction": _nothing,
        "_accelerator_synchronizeDevice": _nothing,
        "_accelerator_getMemoryInfo": _always((MEMORY, MEMORY)),
        "_accelerator_getDefaultGenerator": _always(tensors.GENERATOR),
    }.items():
        setattr(torch._C, name, _named(name, replacement))

    cuda._initialized = True
    cuda._cached_device_count = 1
    cuda._exchange_device = vars(torch._C)["_cuda_exchangeDevice"]
    cuda._maybe_exchange_device = vars(torch._C)["_cuda_maybeExchangeDevice"]
    cuda._get_device_properties = _always(properties(capability))
    cuda._cudart = SimpleNamespace(
        cudaError=SimpleNamespace(success=0),
        cudaMemGetInfo=_always((MEMORY, MEMORY)),
        cudaProfilerStart=_always(0),
        cudaProfilerStop=_always(0),
    )
    cuda.memory_summary = _always("The software GPU keeps no memory statistics.")
    cuda.default_generators = (tensors.GENERATOR,)
    cuda.Stream = cuda.streams.Stream = Stream
    cuda.Event = cuda.streams.Event = Event
    cuda.graphs._cuda_isCurrentStreamCapturing = _always(False)
    torch.Generator = Generator  # type: ignore[misc]

    # cuDNN stays off whatever the program says, since its ops have no CPU kernels.
    torch._C._set_cudnn_enabled(False)
    torch._C._set_cudnn_enabled = _nothing
    switch = property(_always(False), _nothing)
    type(torch.backends.cudnn).enabled = switch  # type: ignore[attr-defined]

    # TorchScript would compile kernels for the GPU once a module has warmed up.
    torch._C._jit_override_can_fuse_on_gpu(False)

    cuda.CUDAGraph.__new__ = _refusing(
        "CUDA graphs", "Call the model without them here, or use a machine with a GPU."
    )
    if torch.distributed.is_available() and torch.distributed.is_nccl_available():
        nccl: Any = torch._C._distributed_c10d.ProcessGroupNCCL
        nccl.__init__ = _refusing(
            "NCCL", 'Use the backend "gloo" with CPU tensors, or a machine with GPUs.'
        )


def refuse_triton() -> None:
    """Make Triton's driver, and so every kernel launch, raise. Call it once Triton is imported."""
    driver = importlib.import_module("triton.runtime.driver")
    vars(driver)["_create_driver"] = _refusing(
        "Triton kernels, which Inductor also generates for cuda tensors",
        "Use a machine with a GPU for this part of the program.",
    )
