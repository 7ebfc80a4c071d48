"""Torch-TensorRT's Python runtime with no GPU.

With the software GPU's engines, the runtime runs unchanged. The wrappers here only keep a CPU
model's tensors on the CPU, and check each plan before it is saved. If no stand-in was asked for,
they leave every engine unloaded, and refuse any operation that needs a loaded engine.

Upstream's classes are changed in place, so that pickles name nothing of debugtrt's.
"""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any
from unittest import mock

import torch

from ..patch.live import decorate
from . import builds, files, mode, plans
from .mode import STAND_IN, SWITCH, Mode, NoGpuError, stand_in_wanted
from .placement import COMPILED_ON, CudaMeansCpu, compiling_on

Method = Callable[..., Any]


def install(chosen: Mode) -> None:
    import torch_tensorrt
    from torch.export.pt2_archive import _package
    from torch_tensorrt.dynamo import runtime

    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if hasattr(runtime, name):
            _wrap_module(getattr(runtime, name), chosen)
    # From 2.13 the runtime is an object of its own, which a loaded program calls directly.
    if home := sys.modules.get("torch_tensorrt.dynamo.runtime._TRTEngine"):
        _around(home.TRTEngine, "execute", _execute)
        _around(home.TRTEngine, "__getstate__", _engine_state)
        if stand_in_wanted():
            _trace_engines_symbolically()
    decorate(torch_tensorrt.save, functools.partial(_saving, chosen))
    decorate(torch_tensorrt.load, _loading)
    decorate(_package.package_pt2, _packaging)
    files.open_archives_late()


def _trace_engines_symbolically() -> None:
    """Without this, export can't trace an engine that has dynamic shapes.

    Upstream registers the symbolic kernel only beside its C++ runtime, which most programs get
    on a GPU. All that it needs of that runtime is a class to register a fake for.
    """
    from torch_tensorrt import _features

    with_runtime = _features.ENABLED_FEATURES._replace(torch_tensorrt_runtime=True)
    with (
        mock.patch.object(torch._library, "register_fake_class", lambda _: lambda c: c),
        mock.patch.object(_features, "ENABLED_FEATURES", with_runtime),
    ):
        import_module("torch_tensorrt.dynamo.runtime.meta_ops.register_meta_ops")


def _around(cls: Any, name: str, wrapper: Method) -> None:
    """Have `wrapper(usual, self, ...)` called in place of a method."""
    usual = getattr(cls, name, vars)  # before Python 3.11, __getstate__ may be missing

    @functools.wraps(usual)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(usual, self, *args, **kwargs)

    setattr(cls, name, method)


def _is_runnable(module: Any) -> bool:
    if getattr(module, "engine", None) is not None:
        return True
    return isinstance(getattr(module, "serialized_engine", None), plans.Plan)


def _wrap_module(cls: Any, chosen: Mode) -> None:
    def create(usual: Method, self: Any, *args: Any, **kwargs: Any) -> None:
        usual(self, *args, **kwargs)
        # From 2.15, a module that loads its engine late copies the plan to bare bytes.
        for given in (*args, *kwargs.values()):
            if isinstance(given, plans.Plan) and not _is_runnable(self):
                self.serialized_engine = given
        # Up to 2.12, refit tells the two runtimes apart by this setting, and not by class.
        is_python = cls.__name__ == "PythonTorchTensorRTModule"
        if is_python and not getattr(self.settings, "use_python_runtime", True):
            self.settings = copy.copy(self.settings)
            self.settings.use_python_runtime = True

    def setup_engine(usual: Method, self: Any) -> None:
        vars(self).setdefault(COMPILED_ON, compiling_on())
        if _is_runnable(self) or stand_in_wanted():
            usual(self)

    def forward(usual: Method, self: Any, *inputs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return usual(self, *inputs)
        if not (_is_runnable(self) or stand_in_wanted()):
            raise NoGpuError(
                f"Engine {self.name} was built, but there is no GPU to run it on. "
                f"{chosen.advice} Or set {STAND_IN}=1 before the compile, to run its "
                "network on a software GPU."
            )
        if torch._C._is_tracing():
            raise NoGpuError(
                "torch.jit.trace can record an engine only through the C++ runtime, which "
                "needs a GPU. Save with torch_tensorrt.save's default format instead."
            )
        with _placed(inputs, vars(self).get(COMPILED_ON, ""), says_is_cuda=True):
            return usual(self, *inputs)

    def if_loaded(usual: Method, self: Any, *args: Any, **kwargs: Any) -> Any:
        return usual(self, *args, **kwargs) if _is_runnable(self) else None

    def needs_engine(usual: Method, self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_runnable(self):
            raise NoGpuError(
                f"This needs engine {self.name} loaded on a GPU, and there is none. "
                f"{chosen.advice}"
            )
        return usual(self, *args, **kwargs)

    def serialize(usual: Method, self: Any, *args: Any, **kwargs: Any) -> Any:
        if plan := getattr(self, "serialized_engine", None):
            builds.before_saving(chosen, plan, _is_runnable(self))
        return usual(self, *args, **kwargs)

    _around(cls, "__init__", create)
    _around(cls, "setup_engine", setup_engine)
    _around(cls, "forward", forward)
    _around(cls, "set_output_tensors_as_unowned", if_loaded)
    for name in ("get_engine", "get_layer_info", "enable_profiling"):
        if hasattr(cls, name):
            _around(cls, name, needs_engine)
    _around(cls, "_save_to_state_dict", serialize)
    # Wrap this and not `__getstate__`, which up to 2.12 `deepcopy` also uses.
    _around(cls, "__reduce_ex__", serialize)
    if "__deepcopy__" not in vars(cls):
        cls.__deepcopy__ = _deep_copy


def _deep_copy(self: Any, memo: dict[int, Any]) -> Any:
    twin = memo[id(self)] = object.__new__(type(self))
    vars(twin).update(copy.deepcopy(vars(self), memo))
    return twin


def _placed(
    inputs: Sequence[Any], compiled_on: str, says_is_cuda: bool
) -> AbstractContextManager[Any]:
    """The context to run an engine in. CPU inputs stay there unless it was compiled for `cuda`."""
    tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
    if any(tensor.device.type == "cuda" for tensor in tensors):
        if not mode.has_software_gpu:
            raise NoGpuError(
                f"With {SWITCH}=1 engines run on the CPU, and this input is on a real GPU. "
                f"Unset {SWITCH} to use that GPU. For a software GPU, also set "
                "CUDA_VISIBLE_DEVICES to the empty string."
            )
        return nullcontext()
    on_cpu = compiled_on == "cpu" or (tensors and compiled_on != "cuda")
    return CudaMeansCpu(says_is_cuda) if on_cpu else nullcontext()


def _execute(usual: Method, self: Any, inputs: Sequence[Any]) -> Any:
    unless_told = "" if mode.has_software_gpu else "cpu"
    with _placed(inputs, unless_told, says_is_cuda=False):
        return usual(self, inputs)


def _engine_state(usual: Method, self: Any) -> Any:
    plans.before_saving(self.serialized_engine)
    return usual(self)


def _saving(chosen: Mode, save: Method) -> Method:
    def checked(module: Any, *args: Any, **kwargs: Any) -> Any:
        for part in module.modules() if isinstance(module, torch.nn.Module) else ():
            is_engine = type(part).__name__.endswith("TorchTensorRTModule")
            if (
                is_engine
                and "serialized_engine" in vars(part)
                and not _is_runnable(part)
            ):
                raise NoGpuError(
                    "torch_tensorrt.save needs the engines loaded, and there is no GPU. "
                    f"{chosen.advice} Or set {STAND_IN}=1, for a software GPU."
                )
        return save(module, *args, **kwargs)

    return checked


def _loading(load: Method) -> Method:
    """Show why a plan was refused. Upstream would try TorchScript, and then blame the file."""

    def explained(*args: Any, **kwargs: Any) -> Any:
        with plans.raising_refusals():
            return load(*args, **kwargs)

    return explained


def _packaging(package: Method) -> Method:
    """Check the plans first, since `torch.export.save` empties its file before it sees them."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        programs = kwargs.get("exported_programs") or {}
        for program in programs.values() if isinstance(programs, dict) else [programs]:
            for constant in program.constants.values():
                if plan := getattr(constant, "serialized_engine", None):
                    plans.before_saving(plan)
        return package(*args, **kwargs)

    return checked
