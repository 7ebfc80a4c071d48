"""`debugtrt.profile`: the GPU time of a compiled module by kernel, module and line."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from ..format.from_core import layer_metadata
from ..format.kernels import KernelRow
from ..graphs.hook_api import compiled_graph, engines_in, is_segment, origin
from ..query.kernels.costs import PlacedEngine, PlacedKernel, kernel_report
from ..query.kernels.engines import pair_kernels, parts_in
from ..query.kernels.profiles import OWN_PROFILE, Timings
from ..query.kernels.text import render_kernels
from ..record.kernels import kernels_of
from .gpu_clock import GpuClock

_WARM_UP_CALLS = 3  # TensorRT-RTX compiles its kernels during the first call


@dataclass(frozen=True, repr=False)
class Profile:
    """What `debugtrt.profile` measured. Print it for the costliest modules and lines."""

    _timings: Sequence[Timings]

    def to_dict(self) -> dict[str, Any]:
        """The profile as data, in the form of `debugtrt kernels --profile FILE --json`."""
        return kernel_report(list(map(_placed, self._timings)), per_call=True)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write a file for the `--profile` of `debugtrt kernels` and `debugtrt report`."""
        keys = ("engine", "runs_in", "rows", "ms")
        timings = [{key: getattr(each, key) for key in keys} for each in self._timings]
        Path(file).write_text(json.dumps({OWN_PROFILE: 1, "timings": timings}), "utf-8")

    def __repr__(self) -> str:
        return render_kernels(self.to_dict())


def _placed(timings: Timings) -> PlacedEngine:
    kernels = [
        PlacedKernel(row.name, row.kind, parts_in(row.metadata), ms)
        for row, ms in zip(timings.rows, timings.ms, strict=True)
    ]
    return PlacedEngine(None, timings.engine or "", kernels, timings.runs_in)


def profile(
    compiled: object,
    *inputs: Any,
    kwarg_inputs: Mapping[str, Any] | None = None,
    calls: int = 20,
) -> Profile:
    """Time `compiled(*inputs, **kwarg_inputs)` on the GPU, as the mean of `calls` calls.

    Its buffers, the inputs and the random generators are as before when this returns.

    Raises:
        NoGpuError: There is no GPU.
        ValueError: `compiled` holds no engine, or can't be timed as it is set up.
    """
    if type(calls) is not int or calls < 1:
        raise ValueError(f"calls must be a whole number of at least 1, not {calls!r}.")
    module = compiled_graph(compiled)
    engines = engines_in(module)
    return measure(module, engines, inputs, kwarg_inputs or {}, calls, GpuClock())


def measure(
    module: Any,
    engines: Mapping[str, Any],
    inputs: Sequence[Any],
    kwarg_inputs: Mapping[str, Any],
    calls: int,
    clock: GpuClock,
) -> Profile:
    """Time PyTorch's ops and the engines in separate calls, since profiling stalls an engine."""
    for name, engine in engines.items():
        if getattr(engine, "profiling_enabled", False):
            raise ValueError(
                f"Engine {name} is being profiled already, and would lose its profiler. "
                "Call its disable_profiling() first."
            )
    with torch.no_grad(), _restoring(module, (inputs, kwarg_inputs)) as reset:

        def repeat(call: Callable[..., object], count: int) -> None:
            for _ in range(count):
                call(*inputs, **kwarg_inputs)
                reset()

        repeat(module, _WARM_UP_CALLS)
        timer = OpTimer(clock)
        if isinstance(module, GraphModule):
            repeat(lambda *args, **kwargs: timer.call(module, args, kwargs), calls)
        with ExitStack() as stack:
            totals = [
                stack.enter_context(clock.kernel_times(e)) for e in engines.values()
            ]
            repeat(module, calls)
    timed = zip(engines.items(), totals, strict=True)
    timings = [
        _of_engine(name, engine, total, calls) for (name, engine), total in timed
    ]
    return Profile([*timings, *timer.timings(calls)])


@contextmanager
def _restoring(module: torch.nn.Module, inputs: object) -> Iterator[Callable[[], None]]:
    """Gives a function that undoes a call's updates, such as those to a KV cache."""
    held = [*module.buffers(), *pytree.tree_leaves(inputs)]
    saved = [(x, x.clone()) for x in held if _is_writable(x)]

    def reset() -> None:
        for tensor, value in saved:
            tensor.data.copy_(value)

    devices = sorted({tensor.device.index for tensor, _ in saved if tensor.is_cuda})
    with torch.random.fork_rng(devices):
        try:
            yield reset
        finally:
            reset()


def _is_writable(value: object) -> bool:
    """Whether `value` is a tensor that a call could write to. An expanded tensor is not."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    return all(
        step or size < 2 for size, step in zip(value.shape, value.stride(), strict=True)
    )


def _of_engine(
    name: str, engine: Any, total: Mapping[str, float], calls: int
) -> Timings:
    if not total:
        raise ValueError(
            f"TensorRT reported no times for engine {name}. It reports none from inside "
            "a CUDA graph, so switch CUDA graphs off in the engine's runtime settings."
        )
    listed = kernels_of(engine).rows
    pairs = pair_kernels(list(total), [row.name for row in listed])
    rows = [
        listed[pairs[n]]._replace(name=kernel)
        if n in pairs
        else KernelRow(kernel, None, "")
        for n, kernel in enumerate(total)
    ]
    # An exported program keeps the engine of submodule NAME as NAME_engine.
    name = name.removesuffix("_engine")
    return Timings("", name, rows, [ms / calls for ms in total.values()])


class OpTimer:
    """Runs a compiled graph node by node, and times the ops that PyTorch runs."""

    def __init__(self, clock: GpuClock) -> None:
        self.clock = clock
        #: (the segment's path, the node, when it began, when it ended)
        self.marks: list[tuple[str, Node, Any, Any]] = []

    def call(
        self, module: GraphModule, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        # An interpreter takes no keywords, but the generated `forward` names its inputs.
        bound = inspect.signature(module.forward).bind(*args, **kwargs)
        return _TimingInterpreter(module, self, "").run(*bound.args)

    def timings(self, calls: int) -> Iterator[Timings]:
        segments: dict[str, dict[Node, float]] = {}
        for path, node, start, end in self.marks:
            ops = segments.setdefault(path, {})
            ops[node] = ops.get(node, 0) + self.clock.between(start, end) / calls
        for path, ops in segments.items():
            rows = list(map(_row, ops))
            yield Timings("", path, rows, list(ops.values()), runs_in="torch")


class _TimingInterpreter(Interpreter):
    def __init__(self, module: GraphModule, timer: OpTimer, path: str) -> None:
        super().__init__(module)
        self._timer, self._path = timer, path

    def run_node(self, node: Node) -> Any:
        if node.op == "call_module" and is_segment(path := str(node.target)):
            inner = self.fetch_attr(path)
            if isinstance(inner, GraphModule):
                args, _ = self.fetch_args_kwargs_from_env(node)
                return _TimingInterpreter(inner, self._timer, path).run(*args)
        if not _is_pytorch_op(node):
            return super().run_node(node)
        start = self._timer.clock.now()
        result = super().run_node(node)
        self._timer.marks.append((self._path, node, start, self._timer.clock.now()))
        return result


def _is_pytorch_op(node: Node) -> bool:
    """Whether PyTorch runs the node. Engine calls and Python ops such as `getitem` don't count."""
    if node.op != "call_function":
        return node.op == "call_method"
    namespace = getattr(node.target, "namespace", None)
    home = namespace or getattr(node.target, "__module__", None)
    return home not in ("tensorrt", "_operator", "math", "builtins")


def _row(node: Node) -> KernelRow:
    source = origin.source_of(node)
    place = layer_metadata.LayerOrigin(
        origin.module_path(node), node.name, source and str(source)
    )
    return KernelRow(str(node.target), "pytorch", layer_metadata.encode(place))
