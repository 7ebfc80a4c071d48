"""Note what the user asks of a compile, before export or Torch-TensorRT forgets it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import CodeType, FrameType
from typing import Any, cast

from torch.fx import GraphModule

from ..core.hook_info import GraphHookInfo
from ..graphs import wishes
from ..patch.live import decorate

PATCHED = (
    "torch_tensorrt.Input.example_tensor",
    "torch._export.non_strict_utils.make_constraints",
)
# Retired options that are not reported, since ignoring them changes no result.
_GRANTED = {"use_explicit_typing", "use_python_runtime"}


def watch_wishes(undo: ExitStack) -> None:
    import torch_tensorrt
    from torch._export import non_strict_utils

    decorate(torch_tensorrt.Input.example_tensor, _marking_the_tensor, undo)
    decorate(non_strict_utils.make_constraints, _noting_the_ranges, undo)


def _marking_the_tensor(draw: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: wishes.note_drawn(draw(*args, **kwargs))


def _noting_the_ranges(make: Callable[..., Any]) -> Callable[..., Any]:
    def noted(
        fake_mode: Any, gm: Any, args: Any, shapes: Any, *more: Any, **kw: Any
    ) -> Any:
        if shapes and fake_mode.shape_env is not None:
            wishes.note_dynamic_shapes(fake_mode.shape_env, shapes)
        return make(fake_mode, gm, args, shapes, *more, **kw)

    return noted


def ignored_options(gm: GraphModule, info: GraphHookInfo) -> list[str]:
    """`info.ignored_options`: what the compile call was given, and does nothing with.

    That is `torch_executed_modules` up to 2.14, and any keyword that only falls into the
    call's `**kwargs`, as a misspelt or a retired one does.
    """
    from torch_tensorrt.dynamo import _compiler, _tracer

    frame: FrameType | None = sys._getframe()
    while frame and not (
        frame.f_globals is vars(_compiler)
        and "torch_executed_modules" in frame.f_code.co_varnames
    ):
        frame = frame.f_back
    if frame is None:
        return []
    given = dict(frame.f_locals.get("kwargs", {}))
    tracer = _tracer.trace
    while hasattr(tracer, "__wrapped__"):
        tracer = tracer.__wrapped__
    read = _words_in(frame.f_code) | _words_in(tracer.__code__)
    ignored = [name for name in given if name not in read | _GRANTED]
    kept = {field.name for field in dataclasses.fields(cast(Any, info.settings))}
    if (
        frame.f_locals["torch_executed_modules"]
        and "torch_executed_modules" not in kept
    ):
        ignored.append("torch_executed_modules")
    return ignored


def _words_in(code: CodeType) -> set[str]:
    """The function's parameters and string constants, which include each keyword it looks up."""
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {*parameters, *(word for word in code.co_consts if isinstance(word, str))}
