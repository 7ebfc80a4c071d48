"""The one patch to torch: make `torch.export` keep the lines of helper functions.

Its tracer keeps only the frames named `forward`, so an op in a helper would be blamed on
the line that calls the helper. The filter is private to torch, so this is no part of the fork.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from traceback import FrameSummary, StackSummary
from typing import Any

import torch

from ..core.source_lines import is_library_file

PATCHED = (
    "torch.fx.proxy.TracerBase._filter_traceback_frames",
    "torch_tensorrt.dynamo.trace",
)

_wanted: ContextVar[bool] = ContextVar("helper_frames", default=True)
_undo = ExitStack()


def is_installed() -> bool:
    found = getattr(torch.fx.proxy.TracerBase, "_filter_traceback_frames", None)
    return getattr(found, "__module__", None) == __name__


def install() -> None:
    tracer: Any = torch.fx.proxy.TracerBase
    torchs_own = getattr(tracer, "_filter_traceback_frames", None)
    if torchs_own is None or is_installed():
        return

    def filter_frames(self: object, stack: StackSummary) -> StackSummary:
        kept: StackSummary = torchs_own(self, stack)
        return _with_helpers(kept, stack) if kept and _wanted.get() else kept

    tracer._filter_traceback_frames = filter_frames
    _undo.callback(setattr, tracer, "_filter_traceback_frames", torchs_own)


def remove() -> None:
    _undo.close()


def _with_helpers(kept: StackSummary, stack: StackSummary) -> StackSummary:
    places = {(frame.filename, frame.lineno) for frame in kept}
    frames = StackSummary()
    for frame in stack:
        if (frame.filename, frame.lineno) in places:
            frames.append(frame)
        elif frames and not is_library_file(frame.filename):
            # Without the source text: stack traces are saved in every .pt2 file.
            frames.append(
                FrameSummary(frame.filename, frame.lineno, frame.name, line="")
            )
    return frames


def obey_name_layers(undo: ExitStack) -> None:
    """With `name_layers=False`, Torch-TensorRT's own export keeps no more than stock's."""
    from torch_tensorrt.dynamo import _tracer

    from .live import decorate

    def obeying(trace: Callable[..., object]) -> Callable[..., object]:
        def traced(*args: object, **kwargs: object) -> object:
            token = _wanted.set(bool(kwargs.get("name_layers", True)))
            try:
                return trace(*args, **kwargs)
            finally:
                _wanted.reset(token)

        return traced

    decorate(_tracer.trace, obeying, undo)
