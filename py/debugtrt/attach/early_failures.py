"""Tell recorders of a failure that comes before a compile's first stage.

There is no graph yet, so hooks get no event. Instead, a hook's method
`failed_before_start(failure)` is called, if it has one.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any

from ..core.compile_run import BLOCK_HOOKS, CALLING, current_run
from ..patch.live import decorate
from ..record.attempts import EarlyFailure
from .requests import process_hooks

PATCHED = ("torch_tensorrt.dynamo.trace", "torch_tensorrt.dynamo.utils.prepare_inputs")


def watch_upstream(undo: ExitStack) -> None:
    """Watch export and the preparation of inputs.

    The entry points are not wrapped, since their warnings must point at their caller.
    """
    from torch_tensorrt.dynamo import _tracer, utils

    decorate(_tracer.trace, functools.partial(_watched, "export"), undo)
    decorate(utils.prepare_inputs, functools.partial(_watched, "inputs"), undo)


def watch_export() -> None:
    """Also watch the program's own calls of `torch.export.export`. This is never undone."""
    import torch

    decorate(torch.export.export, functools.partial(_watched, "export"))


def _watched(step: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def watched(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if (
                current_run() is None
                and not CALLING.get()
                and "_told" not in vars(error)
            ):
                # Report each error once, since these functions call each other.
                vars(error)["_told"] = True
                with suppress(Exception):  # the program's own error matters more
                    _tell(step, error, args, kwargs)
            raise

    return watched


def _tell(
    step: str, error: Exception, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    *_, call = (
        {"inputs": args[1] if args[1:] else kwargs.get("args")},
        *_upstream_calls(),
    )
    inputs = call.get("arg_inputs") or call.get("inputs") or ()
    inputs = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    failure = EarlyFailure(step, error, inputs, call.get("kwarg_inputs") or {})
    given = call.get("graph_hooks") or call.get("kwargs", {}).get("graph_hooks")
    for hook in hooks_with("failed_before_start", given):
        hook.failed_before_start(failure)


def hooks_with(method: str, given: object) -> list[Any]:
    """The hooks that have `method`, for a compile that starts now with `graph_hooks=given`."""
    is_list = isinstance(given, (list, tuple)) and not callable(given)
    listed: Any = given if is_list else [given]
    hooks = (*listed, *BLOCK_HOOKS.get(), *process_hooks())
    return [h for h in {id(h): h for h in hooks}.values() if hasattr(h, method)]


def _upstream_calls() -> Iterator[Mapping[str, Any]]:
    """The variables of each function of Torch-TensorRT's on the stack, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "torch_tensorrt" and "arg_inputs" in frame.f_code.co_varnames:
            yield frame.f_locals
        frame = frame.f_back
