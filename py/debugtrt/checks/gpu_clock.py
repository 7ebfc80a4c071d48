"""All of `debugtrt.profile` that needs a GPU: CUDA events, and TensorRT's profiler."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..nogpu import mode
from ..query.kernels.profiles import parse_trace


class GpuClock:
    """Marks moments in the current stream, and gives the milliseconds between two."""

    def __init__(self) -> None:
        import torch_tensorrt

        if mode.active or not torch.cuda.is_available():
            raise mode.NoGpuError(
                "debugtrt.profile times engines on a GPU, and none is in use. Without "
                "one, `debugtrt kernels DIR` lists the kernels of a recording, and "
                "--profile adds times that were taken elsewhere."
            )
        if torch_tensorrt.runtime.get_cudagraphs_mode():
            raise ValueError(
                "Kernels can't be timed inside a CUDA graph. Call debugtrt.profile "
                "outside torch_tensorrt.runtime.enable_cudagraphs."
            )

    def now(self) -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def between(self, start: Any, end: Any) -> float:
        end.synchronize()
        return float(start.elapsed_time(end))

    @contextmanager
    def kernel_times(self, engine: Any) -> Iterator[dict[str, float]]:
        """After the block, the dict has each kernel's milliseconds in all calls together."""
        # Up to 2.12 the Python runtime is the module itself, and a bare engine has no module.
        is_wrapper = isinstance(engine, torch.nn.Module) and "context" not in vars(
            engine
        )
        runtime = engine.engine if is_wrapper else engine
        timing = _in_cpp if isinstance(runtime, torch.ScriptObject) else _in_python
        times: dict[str, float] = {}
        try:
            with timing(runtime, times):
                yield times
        finally:
            runtime.disable_profiling()


@contextmanager
def _in_cpp(runtime: Any, times: dict[str, float]) -> Iterator[None]:
    """The C++ runtime hands times over only as a file, which it rewrites on each call."""
    prefix = runtime.profile_path_prefix
    with tempfile.TemporaryDirectory() as folder:
        runtime.profile_path_prefix = folder
        try:
            runtime.enable_profiling()
            runtime.set_profile_format("trex")
            yield
        finally:
            runtime.profile_path_prefix = prefix
        for file in Path(folder).glob("*_engine_exec*_profile.trace"):
            text = file.read_text("utf-8", "replace")
            if '"name"' in text:  # with no kernel in it, the file is not JSON
                found = parse_trace(file.name, json.loads(text, strict=False), calls=1)
                times.update(
                    zip((row.name for row in found.rows), found.ms, strict=True)
                )


@contextmanager
def _in_python(runtime: Any, times: dict[str, float]) -> Iterator[None]:
    profiler, totals = adding_profiler()
    runtime.context.profiler = profiler  # `enable_profiling` keeps this one
    runtime.enable_profiling()
    yield
    times.update(totals)


def adding_profiler() -> tuple[Any, dict[str, float]]:
    """A `tensorrt.IProfiler`, and the sums that it keeps by kernel."""
    import tensorrt

    totals: Any = Counter()

    class AddingProfiler(tensorrt.IProfiler):  # type: ignore[misc]
        def report_layer_time(self, name: str, ms: float) -> None:
            totals[name] += ms

    return AddingProfiler(), totals
