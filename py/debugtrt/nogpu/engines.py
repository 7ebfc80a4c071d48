"""Stop where a built plan would be loaded onto the GPU, and refuse what needs it loaded."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.utils import _pytree as pytree

from ..format.announce import announce
from ..patch.live import decorate
from . import machine
from .device import Overlay
from .mode import STAND_IN, SWITCH, Mode, NoGpuError, stand_in_wanted

_STAND_IN = "_debugtrt_stand_in"

# Given `convert_module` and its arguments, gives the engine and what to call in its place.
StandInMaker = Callable[..., tuple[Any, Callable[..., Any]]]


class _Plan:
    """What upstream asks of a loaded engine during a compile, answered from the plan."""

    def __init__(self, plan: Any) -> None:
        if plan is None:  # 2.11 does not check
            raise RuntimeError(
                "TensorRT could not build the engine; see its log above."
            )
        self._plan = bytes(plan)

    def serialize(self) -> bytes:
        return self._plan

    def get_aliased_input_tensor(self, output: str) -> None:
        return None


class _StandIn:
    """An FX submodule that is called the way its engine would be."""

    def __init__(self, submodule: torch.fx.GraphModule) -> None:
        # Conversion deletes folded constants from the submodule, so take a copy first.
        graph = copy.deepcopy(submodule.graph)
        graph.set_codegen(torch.fx.graph.CodeGen())
        self._module = torch.fx.GraphModule(submodule, graph)
        self._dtypes = [
            getattr(node.meta.get("val"), "dtype", None)
            for node in graph.find_nodes(op="placeholder")
        ]

    def __deepcopy__(self, memo: dict[int, Any]) -> _StandIn:
        return self

    def __call__(self, *inputs: Any) -> Any:
        # With truncate_double the engine takes float32 where the graph has float64.
        cast = [
            value.to(dtype) if dtype and isinstance(value, torch.Tensor) else value
            for value, dtype in zip(inputs, self._dtypes, strict=True)
        ]
        outputs = pytree.tree_leaves(self._module(*cast))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def install(mode: Mode, with_network: StandInMaker) -> None:
    import torch_tensorrt
    from torch_tensorrt.dynamo import _compiler, runtime
    from torch_tensorrt.dynamo.conversion import _conversion

    interpreter = sys.modules["torch_tensorrt.dynamo.conversion._TRTInterpreter"]
    loader = SimpleNamespace(deserialize_cuda_engine=_Plan)
    names = vars(interpreter)
    names["trt"] = Overlay(names["trt"], Runtime=lambda logger: loader)
    if machine.uses_classic_tensorrt():  # its builder would fail with a null pointer
        names["trt"].Builder = _no_builder
    if "_set_current_compute_capability" in names:  # there is no current device
        names["_set_current_compute_capability"] = functools.partial(
            names["_set_declared_compute_capabilities"], declared=[mode.capability]
        )

    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if hasattr(runtime, name):
            _keep_unloaded(getattr(runtime, name), mode)
    makers = {"pytorch": _with_pytorch, "network": with_network}
    decorate(_conversion.convert_module, functools.partial(_with_stand_in, makers))
    decorate(torch_tensorrt.save, functools.partial(_refusing_engines, mode))
    if not mode.asked_for:
        _compiler.interpret_module_to_result = _withholding_plan(
            mode, _compiler.interpret_module_to_result
        )


def _no_builder(logger: Any) -> NoReturn:
    raise NoGpuError(machine.CLASSIC_TENSORRT)


def _keep_unloaded(cls: Any, mode: Mode) -> None:
    """Change upstream's runtime module class in place, so that pickles name only it."""

    def forward(self: Any, *inputs: Any) -> Any:
        stand_in = vars(self).get(_STAND_IN)
        if stand_in is None:
            raise NoGpuError(
                f"Engine {self.name} was built, but there is no GPU to run it on. "
                f"{mode.advice} Or compile with {STAND_IN}=1 to let "
                f"PyTorch run in the engines' place, or {STAND_IN}=network their networks."
            )
        if torch.compiler.is_exporting():  # would save PyTorch's ops as the engine
            needs_engine(self)
        return stand_in(*inputs)

    def needs_engine(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise NoGpuError(
            f"This needs engine {self.name} loaded on a GPU, and there is none. "
            f"{mode.advice}"
        )

    def guarded(real: Callable[..., Any]) -> Callable[..., Any]:
        def serialize(self: Any, *args: Any, **kwargs: Any) -> Any:
            if not mode.asked_for:
                _refuse_to_serialize(mode)
            stand_in = vars(self).pop(_STAND_IN, None)
            try:
                return copy.copy(real(self, *args, **kwargs))
            finally:
                vars(self).update({_STAND_IN: stand_in} if stand_in else {})

        return serialize

    def deep_copy(self: Any, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = object.__new__(cls)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    cls.forward = forward
    cls.__deepcopy__ = deep_copy
    cls.setup_engine = cls.set_output_tensors_as_unowned = lambda self, *args: None
    cls.get_engine = cls.get_layer_info = cls.enable_profiling = needs_engine
    cls.__getstate__ = guarded(getattr(cls, "__getstate__", vars))
    cls._save_to_state_dict = guarded(cls._save_to_state_dict)


def _refuse_to_serialize(mode: Mode) -> NoReturn:
    raise NoGpuError(
        "This engine was built without a GPU, because no CUDA device was found, and has "
        f"never run. {mode.advice} Set {SWITCH}=1 if you mean to build without one."
    )


def _with_stand_in(
    makers: dict[str, StandInMaker], convert: Callable[..., Any]
) -> Callable[..., Any]:
    def convert_module(*args: Any, **kwargs: Any) -> Any:
        wanted = stand_in_wanted()
        if wanted is None:
            return convert(*args, **kwargs)
        engine, stand_in = makers[wanted](convert, *args, **kwargs)
        engine.__dict__[_STAND_IN] = stand_in
        return engine

    return convert_module


def _with_pytorch(
    convert: Callable[..., Any], module: torch.fx.GraphModule, *args: Any, **kwargs: Any
) -> tuple[Any, _StandIn]:
    stand_in = _StandIn(module)
    engine = convert(module, *args, **kwargs)
    _announce_stand_in()
    return engine, stand_in


@functools.cache
def _announce_stand_in() -> None:
    announce(
        f"debugtrt: PyTorch stands in for the built engines ({STAND_IN}=1). "
        "The outputs are PyTorch's, not TensorRT's."
    )


def _refusing_engines(mode: Mode, save: Callable[..., Any]) -> Callable[..., Any]:
    """`torch_tensorrt.save` exports the module, which would trace the stand-ins."""

    def checked(module: Any, *args: Any, **kwargs: Any) -> Any:
        parts = module.modules() if isinstance(module, torch.nn.Module) else ()
        if any(type(part).__name__.endswith("TorchTensorRTModule") for part in parts):
            raise NoGpuError(
                "torch_tensorrt.save needs the engines loaded on a GPU, and there is "
                f"none. {mode.advice} Or set {SWITCH}=1, and use "
                "torch.save or convert_exported_program_to_serialized_trt_engine."
            )
        return save(module, *args, **kwargs)

    return checked


class _Withheld:
    """A build's result whose plan may not leave the process."""

    def __init__(self, mode: Mode, result: Any) -> None:
        self._mode, self._result = mode, result

    def __getattr__(self, name: str) -> Any:
        if name == "serialized_engine":
            _refuse_to_serialize(self._mode)
        return getattr(self._result, name)


def _withholding_plan(mode: Mode, interpret: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(interpret)
    def withheld(*args: Any, **kwargs: Any) -> _Withheld:
        return _Withheld(mode, interpret(*args, **kwargs))

    return withheld
