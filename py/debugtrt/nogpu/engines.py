"""TensorRT's runtime on the software GPU: the classes that load, run and refit an engine.

Each answers as its namesake in `tensorrt` does, from the plan's `Program`. Only the methods
that a program can use without a driver are here, and any other is refused by name.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..format.kernels import read_plan
from ..network.errors import UndefinedResult
from ..network.evaluation import plain_torch
from ..network.records import NetworkTensor
from ..network.weights import address_of
from . import plans
from .mode import NoGpuError
from .programs import Program

trt: Any = importlib.import_module("tensorrt")  # Torch-TensorRT has chosen the flavour
Shape = tuple[int, ...]


class _Missing(NoGpuError, AttributeError):
    """An AttributeError too, so that `hasattr` works."""


class _Partial:
    def __getattr__(self, name: str) -> NoReturn:
        raise _Missing(
            f"The software GPU has no {type(self).__name__}.{name}: that needs the engine "
            "loaded on a GPU."
        )


class Runtime(_Partial):
    def __init__(self, logger: Any = None) -> None:
        self.logger = logger

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def deserialize_cuda_engine(self, plan: Any) -> Engine:
        plan = plan if isinstance(plan, bytes) else bytes(plan)
        return Engine(plan, plans.program_of(plan))


class Engine(_Partial):
    """`ICudaEngine`."""

    name = "engine"
    device_memory_size_v2 = 0

    def __init__(self, plan: bytes, program: Program) -> None:
        self.plan, self.program = plan, program
        network = program.network
        self.tensors = {t.name: t for t in (*network.inputs, *network.outputs)}
        self.num_io_tensors = len(self.tensors)
        self.num_optimization_profiles = len(program.profiles) or 1
        self.refittable = program.refittable is not None
        options = (value for e in network.layers for value in e.options.values())
        size = sum(value.nbytes for value in options if isinstance(value, Tensor))
        self.streamable_weights_size = size if program.data["streams"] else 0
        self.weight_streaming_budget_v2 = self.streamable_weights_size

    def serialize(self) -> bytes:
        return self.plan

    def create_serialization_config(self) -> _SerializationConfig:
        return _SerializationConfig()

    def serialize_with_config(self, config: _SerializationConfig) -> bytes:
        return self.plan

    def get_tensor_name(self, index: int) -> str:
        return list(self.tensors)[index]

    def get_tensor_mode(self, name: str) -> Any:
        is_input = self.tensors[name] in self.program.network.inputs
        return trt.TensorIOMode.INPUT if is_input else trt.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name: str) -> Any:
        return getattr(trt.DataType, self.tensors[name].type)

    def get_tensor_shape(self, name: str) -> Any:
        return trt.Dims(self.tensors[name].shape)

    def get_tensor_profile_shape(self, name: str, index: int) -> list[Any]:
        is_sized = self.program.profiles and name not in self.program.shape_inputs
        sizes = self.program.profiles[index].get(name) if is_sized else None
        return [trt.Dims(s) for s in sizes or [self.tensors[name].shape] * 3]

    def is_shape_inference_io(self, name: str) -> bool:
        return name in self.program.shape_inputs

    def get_aliased_input_tensor(self, name: str) -> str | None:
        return self.program.aliases.get(name)

    def get_weight_streaming_automatic_budget(self) -> int:
        return self.streamable_weights_size

    def create_runtime_config(self) -> _RuntimeConfig:
        return _RuntimeConfig()

    def create_execution_context(self, how: Any = None) -> Context:
        return Context(self)

    def create_engine_inspector(self) -> _Inspector:
        return _Inspector(self)


class _Inspector(_Partial):
    """An inspector that gives the kernels' names and metadata, as read from the plan's text."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def get_engine_information(self, format: Any) -> str:
        kernels = read_plan(self._engine.plan)
        if kernels.not_available:
            raise NoGpuError(
                "The engine inspector needs a GPU for this engine, whose kernels can't be "
                f"read from its plan: {kernels.not_available}."
            )
        layers: list[Any] = [row.name for row in kernels.rows]
        if self._engine.program.data["detailed"]:
            layers = [
                {"Name": row.name, "LayerType": row.kind, "Metadata": row.metadata}
                for row in kernels.rows
            ]
        return json.dumps({"Layers": layers, "Bindings": list(self._engine.tensors)})


class _SerializationConfig:
    """Ignores its flags. They matter only to a refittable engine, which has no plan here."""

    def set_flag(self, flag: Any) -> bool:
        return True

    clear_flag = set_flag


class _RuntimeCache:
    """A cache of GPU-compiled kernels. Here it just gives back the data that it was given."""

    def __init__(self) -> None:
        self._data = b""

    def deserialize(self, data: Any) -> bool:
        self._data = bytes(data)
        return True

    def serialize(self) -> memoryview:
        return memoryview(self._data)


class _RuntimeConfig(SimpleNamespace):
    """Settings for launching kernels. They are stored, but change no result."""

    create_runtime_cache = _RuntimeCache

    def set_execution_context_allocation_strategy(self, strategy: Any) -> None:
        self.allocation_strategy = strategy

    def set_runtime_cache(self, cache: _RuntimeCache) -> bool:
        self.cache = cache
        return True

    def get_runtime_cache(self) -> _RuntimeCache | None:
        return vars(self).get("cache")


@dataclass(frozen=True)
class _Result:
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Context(_Partial):
    """`IExecutionContext`. The addresses that it is given are the host's.

    A caller asks for the outputs' shapes before it runs the engine, and the only way to
    learn a dynamic one is to run the network. That result is kept for the run that follows.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.active_optimization_profile = 0
        self._shapes: dict[str, Shape] = {}
        self._sizes: dict[str, Tensor] = {}  # the values of the shape inputs
        self._addresses: dict[str, int] = {}
        # The inputs whose addresses were set after their shapes and after the last run.
        # Any other address may be of memory that is freed.
        self._bound: set[str] = set()
        self._allocators: dict[str, Any] = {}
        self._output_shapes: tuple[Any, dict[str, Shape]] = None, {}
        self._early: _Result | None = None

    @property
    def profiler(self) -> None:
        return None

    @profiler.setter
    def profiler(self, profiler: Any) -> None:
        """No kernel runs, so a profiler is never called."""

    def set_optimization_profile_async(self, index: int, stream: int) -> bool:
        self.active_optimization_profile = index
        return True

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        tensor, shape = self.engine.tensors[name], tuple(shape)
        if not all(type(size) is int for size in shape):
            raise TypeError(f"The shape of {name} must be of integers, and is {shape}.")
        if shape == () and tensor.shape == (1,):  # a number, such as a symbolic size
            shape = (1,)
        is_sized = name not in self.engine.program.shape_inputs
        self._refuse_outside(name, "shape", shape, tensor.shape, is_sized)
        self._shapes[name] = shape
        self._bound.discard(name)
        return True

    def set_tensor_address(self, name: str, address: int) -> bool:
        self._addresses[name] = address
        self._bound.add(name)
        if name in self.engine.program.shape_inputs:  # its memory may not last
            with plain_torch():
                sizes = self._at(self.engine.tensors[name]).clone()
            self._refuse_outside(
                name, "value", tuple(sizes.flatten().tolist()), None, True
            )
            self._sizes[name] = sizes
        return True

    def set_output_allocator(self, name: str, allocator: Any) -> bool:
        self._allocators[name] = allocator
        return True

    def set_device_memory(self, address: int, size: int) -> None:
        pass

    def is_stream_capturable(self, stream: int) -> bool:
        return True

    def infer_shapes(self) -> list[str]:
        inputs = self.engine.program.network.inputs
        return [tensor.name for tensor in inputs if -1 in self._shape_of(tensor)]

    def get_tensor_shape(self, name: str) -> Any:
        network, tensor = self.engine.program.network, self.engine.tensors[name]
        stated = self._shape_of(tensor)
        if -1 not in stated or tensor in network.inputs or self.infer_shapes():
            return trt.Dims(stated)
        key = dict(self._shapes), {n: v.tolist() for n, v in self._sizes.items()}
        if key != self._output_shapes[0]:
            with plain_torch():
                outputs = self._run_early()
            pairs = zip(network.outputs, outputs, strict=True)
            self._output_shapes = key, {t.name: tuple(v.shape) for t, v in pairs}
        return trt.Dims(self._output_shapes[1][name])

    def execute_async_v3(self, stream_handle: int) -> bool:
        program = self.engine.program
        early, self._early = self._early, None
        if unknown := self.infer_shapes():
            raise RuntimeError(
                f"Set the shape of {unknown[0]} before running the engine."
            )
        self._bound.clear()
        with plain_torch():
            inputs = [self._input(t, self._at) for t in program.network.inputs]
            if early and all(map(_same_bits, inputs, early.inputs)):
                outputs = early.outputs
            else:
                outputs = program.run(inputs)
            for tensor, value in zip(program.network.outputs, outputs, strict=True):
                self._write(tensor, value)
        return True

    def execute_v2(self, bindings: Sequence[int]) -> bool:
        for name, address in zip(self.engine.tensors, bindings, strict=True):
            self.set_tensor_address(name, address)
        return self.execute_async_v3(0)

    def _run_early(self) -> Sequence[Tensor]:
        program = self.engine.program
        inputs = program.network.inputs
        if self._bound.issuperset(tensor.name for tensor in inputs):
            copies = [self._input(tensor, self._at).clone() for tensor in inputs]
            self._early = _Result(copies, program.run(copies))
            return self._early.outputs

        def filled(number: int) -> Sequence[Tensor]:
            def make(tensor: NetworkTensor) -> Tensor:
                return torch.full(self._shape_of(tensor), number, dtype=tensor.dtype)

            return program.run([self._input(tensor, make) for tensor in inputs])

        try:
            return filled(0)
        except UndefinedResult:  # such as a division by zero
            return filled(1)

    def _input(self, tensor: NetworkTensor, get: Callable[..., Tensor]) -> Tensor:
        return self._sizes[tensor.name] if tensor.name in self._sizes else get(tensor)

    def _write(self, tensor: NetworkTensor, value: Tensor) -> None:
        name, shape = tensor.name, tuple(value.shape)
        if allocator := self._allocators.get(name):
            size = max(value.nbytes, 1)
            address = allocator.reallocate_output_async(name, 0, size, 1, 0)
            allocator.notify_shape(name, shape)
        else:
            address = self._addresses[name]
            if self._output_shapes[1].get(name, shape) != shape and self._is_told(name):
                raise UndefinedResult(
                    f"The shape of {name} depends on the data, so it needs an output "
                    "allocator."
                )
        ctypes.memmove(address, value.data_ptr(), value.nbytes)

    def _is_told(self, name: str) -> bool:
        """Whether the caller was told this output's shape for the present inputs."""
        sizes = {n: v.tolist() for n, v in self._sizes.items()}
        return bool(self._output_shapes[0] == (self._shapes, sizes))

    def _shape_of(self, tensor: NetworkTensor) -> Shape:
        return self._shapes.get(tensor.name, tensor.shape or ())

    def _at(self, tensor: NetworkTensor) -> Tensor:
        if tensor.name not in self._addresses:
            raise RuntimeError(
                f"Set the address of {tensor.name} before running the engine."
            )
        shape = self._shape_of(tensor)
        return _tensor_at(self._addresses[tensor.name], shape, tensor.dtype)

    def _refuse_outside(
        self, name: str, what: str, got: Shape, fixed: Shape | None, in_profile: bool
    ) -> None:
        """Raise RuntimeError if `got` is outside the range that the engine was built for.

        The C++ runtime, which most programs get on a GPU, does the same. TensorRT itself only logs
        the problem, and the Python runtime would go on with stale shapes.
        """
        profiles = self.engine.program.profiles if in_profile else ()
        sizes = (
            profiles[self.active_optimization_profile].get(name) if profiles else None
        )
        least, most = (sizes[0], sizes[-1]) if sizes else (fixed, fixed)
        if least is None or most is None:
            return
        if len(got) != len(least) or not all(
            low <= size <= high
            for low, size, high in zip(least, got, most, strict=True)
        ):
            taken = (
                f"{what} {least}"
                if least == most
                else f"{what}s from {least} to {most}"
            )
            raise RuntimeError(
                f"The engine refuses input {name} with {what} {got}: it was built for "
                f"{taken}. Compile with a range that covers it."
            )


class Refitter(_Partial):
    """Replaces the weights in the engine's network that Torch-TensorRT has names for."""

    def __init__(self, engine: Engine, logger: Any = None) -> None:
        if not engine.refittable:
            raise RuntimeError(
                "This engine is not refittable. Set immutable_weights=False."
            )
        self._engine = engine
        self._new: dict[str, Tensor] = {}

    def get_all_weights(self) -> list[str]:
        return list(self._engine.program.refittable or ())

    def get_missing_weights(self) -> list[str]:
        return []

    def get_weights_prototype(self, name: str) -> Any:
        old = self._engine.program.weight(name)
        return SimpleNamespace(size=old.numel(), dtype=old.dtype)

    def set_named_weights(self, name: str, weights: Any, location: Any = None) -> bool:
        if name not in (self._engine.program.refittable or ()):
            return False
        old = self._engine.program.weight(name)
        if weights.nbytes != old.nbytes:
            return False
        with plain_torch():
            self._new[name] = _tensor_at(
                address_of(weights), old.shape, old.dtype
            ).clone()
        return True

    def refit_cuda_engine(self) -> bool:
        engine = self._engine
        engine.program = engine.program.refitted(self._new)
        engine.plan = plans.placeholder_for(engine.program)
        return True


def _tensor_at(address: int, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return torch.empty(shape, dtype=dtype)
    memory = (ctypes.c_byte * size).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def _same_bits(first: Tensor, second: Tensor) -> bool:
    pair = (t.reshape(-1).view(torch.uint8) for t in (first, second))
    return first.shape == second.shape and torch.equal(*pair)
