"""Run the real builder, and note each plan's network in place of loading it onto a GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ..patch.live import decorate
from . import engines, machine, plans
from .engines import trt
from .mode import SWITCH, Mode, NoGpuError, stand_in_wanted
from .placement import Overlay
from .programs import Program

# The builder needs a driver for each of these.
_REFIT_FLAGS = ("REFIT", "REFIT_IDENTICAL", "STRIP_PLAN")


class _Builder:
    """Stands in for a `TRTInterpreter`'s builder during one build."""

    def __init__(self, interpreter: Any) -> None:
        self._interpreter, self._real = interpreter, interpreter.builder
        self.program: Program | None = None  # held until an engine holds it

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def build_serialized_network(self, network: Any, config: Any) -> Any:
        is_stripped = config.get_flag(trt.BuilderFlag.STRIP_PLAN)
        for name in _REFIT_FLAGS:
            config.clear_flag(getattr(trt.BuilderFlag, name))
        built = self._real.build_serialized_network(network, config)
        if built is None:
            return None
        is_detailed = config.profiling_verbosity == trt.ProfilingVerbosity.DETAILED
        self.program = Program.of(self._interpreter, is_detailed)
        if self.program.refittable is not None:
            if is_stripped:  # its weights are zeros until a refit
                self.program = self.program.without_weights()
            return plans.placeholder_for(self.program)
        plan = bytes(built)
        plans.remember(plan, self.program)
        return plan


class _Unloaded:
    """Stands in for a loaded engine during a compile, when no engine is going to run."""

    def __init__(self, plan: Any) -> None:
        self._plan = bytes(plan)

    def serialize(self) -> bytes:
        return self._plan

    def get_aliased_input_tensor(self, output: str) -> None:
        return None


class _RuntimeAfterBuild(engines.Runtime):
    def deserialize_cuda_engine(self, plan: Any) -> Any:
        if plan is None:  # 2.11 does not check
            raise RuntimeError(
                "TensorRT could not build the engine; see its log above."
            )
        load = super().deserialize_cuda_engine if stand_in_wanted() else _Unloaded
        return load(plan)


def install(mode: Mode) -> None:
    from torch_tensorrt.dynamo import _compiler, _engine_cache
    from torch_tensorrt.dynamo.conversion import _conversion

    # Upstream makes the name `tensorrt` a proxy for the package of its flavour.
    for module in (trt, sys.modules.get(getattr(trt, "_package_name", ""), trt)):
        vars(module).update(Runtime=engines.Runtime, Refitter=engines.Refitter)
    names = vars(sys.modules["torch_tensorrt.dynamo.conversion._TRTInterpreter"])
    names["trt"] = Overlay(names["trt"], Runtime=_RuntimeAfterBuild)
    if machine.uses_classic_tensorrt():  # its builder would fail with a null pointer
        names["trt"].Builder = _no_builder
    if "_set_current_compute_capability" in names:  # there is no current device
        names["_set_current_compute_capability"] = functools.partial(
            names["_set_declared_compute_capabilities"], declared=[mode.capability]
        )
    interpreter = names["TRTInterpreter"]
    interpreter.run = _keeping_the_network(interpreter.run)
    decorate(_conversion.interpret_module_to_result, _holding_the_program)
    # Only `convert_exported_program_to_serialized_trt_engine` calls it by this name.
    _compiler.interpret_module_to_result = _handing_out_the_plan(
        mode, _compiler.interpret_module_to_result
    )
    cache = _engine_cache.BaseEngineCache
    cache.get_hash = staticmethod(_under_its_own_key(cache.get_hash))
    cache.insert = _keeping_the_program(cache.insert)


def _no_builder(logger: Any) -> NoReturn:
    raise NoGpuError(machine.CLASSIC_TENSORRT)


def _keeping_the_network(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def build(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not stand_in_wanted():
            return run(self, *args, **kwargs)
        real, self.builder = self.builder, _Builder(self)
        try:
            return run(self, *args, **kwargs)
        finally:
            self.builder = real

    return build


def _holding_the_program(interpret: Callable[..., Any]) -> Callable[..., Any]:
    def held(*args: Any, **kwargs: Any) -> Any:
        if not stand_in_wanted():
            return interpret(*args, **kwargs)
        with plans.holding_programs():
            result = interpret(*args, **kwargs)
            plan = plans.with_its_program(result.serialized_engine)
        return result._replace(serialized_engine=plan)

    return held


def _handing_out_the_plan(
    mode: Mode, interpret: Callable[..., Any]
) -> Callable[..., Any]:
    @functools.wraps(interpret)
    def handed_out(*args: Any, **kwargs: Any) -> _Outgoing:
        return _Outgoing(mode, interpret(*args, **kwargs))

    return handed_out


class _Outgoing:
    """A build's result, whose plan the program is about to get as bytes."""

    def __init__(self, mode: Mode, result: Any) -> None:
        self._mode, self._result = mode, result

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._result, name)
        if name != "serialized_engine":
            return value
        before_saving(self._mode, value, was_loaded=isinstance(value, plans.Plan))
        return bytes(memoryview(value))


def before_saving(mode: Mode, plan: bytes, was_loaded: bool) -> None:
    """A broken driver must not pass for a good build, so saving has to be asked for."""
    if not (was_loaded or mode.asked_for):
        raise NoGpuError(
            "This engine was built without a GPU, because no CUDA device was found, and has "
            f"never run. {mode.advice} Set {SWITCH}=1 if you mean to build without one."
        )
    plans.before_saving(plan)


def _under_its_own_key(get_hash: Callable[..., str]) -> Callable[..., str]:
    """Give the software GPU its own cache keys, so that a real GPU never finds its entries.

    A cached engine is refittable, so what is cached here is a placeholder and not a plan.
    """

    @functools.wraps(get_hash)
    def key(*args: Any, **kwargs: Any) -> str:
        return get_hash(*args, **kwargs) + "-software-gpu" * stand_in_wanted()

    return key


def _keeping_the_program(insert: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(insert)
    def kept(self: Any, key: str, entry: Any, *args: Any, **kwargs: Any) -> Any:
        plans.keep(entry[0])
        return insert(self, key, entry, *args, **kwargs)

    return kept
