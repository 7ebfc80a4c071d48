"""Keep module paths and source lines through the tracers that would drop them."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from .origin import DYNAMO_FRAME, DynamoFrame, is_library_file
from .scope import Slot

_HELPER_FRAMES: Slot[bool] = Slot("helper_frames", shared=True)


class RecoveredStack(dict[str, Any]):
    """An `nn_module_stack` that a node has only thanks to `keeping_origins`."""


def keeping_origins(trace: Callable[..., Any], settings: Any) -> Callable[..., Any]:
    """Make `aot_export_joint_simple` copy each node's origin to the ops it becomes."""
    if not settings.name_layers:
        return trace

    @functools.wraps(trace)
    def traced(gm: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(gm, torch.fx.GraphModule):  # already goes node by node
            return trace(gm, *args, **kwargs)
        interpreter = torch.fx.Interpreter(gm)
        interpreter.extra_traceback = False  # an error's message stays as it was
        with torch.fx.traceback.preserve_node_meta():
            result = trace(interpreter.run, *args, **kwargs)
        for node in result.graph.nodes:
            if "nn_module_stack" in node.meta:
                stack = RecoveredStack(node.meta["nn_module_stack"])
                node.meta["nn_module_stack"] = stack
        return result

    return traced


def note_dynamo_frame() -> None:
    """Work out where in the model the graph that torch.compile is compiling sits."""
    running = []  # innermost first
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "compile_wrapper":
        if frame.f_code is torch.nn.Module._call_impl.__code__:
            running.append(frame.f_locals["self"])
        frame = frame.f_back

    paths: dict[int, list[str]] = {}
    module = ""
    if frame and running:
        for path, part in running[-1].named_modules(remove_duplicate=False):
            paths.setdefault(id(part), []).append(path)
        module = next(paths[id(part)][0] for part in running if id(part) in paths)
    tag = torch._guards.CompileContext.current_compile_id()
    DYNAMO_FRAME.set_for_scope(DynamoFrame(str(tag or "0/0"), module, paths))


class _FrameFilter:
    """torch.export keeps only frames named `forward`, so an op in a helper function
    would be blamed on the line that calls the helper. This keeps the helpers too."""

    real: Callable[..., Any] | None = None
    by_default = False

    @classmethod
    def install(cls) -> None:
        tracer: Any = torch.fx.proxy.TracerBase
        if cls.real is None and hasattr(tracer, "_filter_traceback_frames"):
            cls.real = tracer._filter_traceback_frames
            tracer._filter_traceback_frames = _filter_frames


def _filter_frames(tracer: Any, stack: traceback.StackSummary) -> Any:
    assert _FrameFilter.real is not None
    kept = _FrameFilter.real(tracer, stack)
    wanted = _HELPER_FRAMES.get()
    if not kept or not (_FrameFilter.by_default if wanted is None else wanted):
        return kept
    places = {(frame.filename, frame.lineno) for frame in kept}
    frames: list[traceback.FrameSummary] = []
    for frame in stack:
        if (frame.filename, frame.lineno) in places or (
            frames and not is_library_file(frame.filename)
        ):
            frames.append(frame)
    return traceback.StackSummary.from_list(frames)


@contextmanager
def helper_frames(wanted: bool) -> Iterator[None]:
    """Say whether `torch.export`, inside the block, keeps helper functions' lines."""
    _FrameFilter.install()
    with _HELPER_FRAMES.set_to(wanted):
        yield


def keep_helper_frames_by_default(wanted: bool) -> None:
    """The same as `helper_frames`, for the exports that a program makes itself."""
    _FrameFilter.install()
    _FrameFilter.by_default = wanted
