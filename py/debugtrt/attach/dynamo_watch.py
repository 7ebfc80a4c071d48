"""Tell recorders what Dynamo does with each function under `torch.compile`.

Graph breaks, recompiles and functions that stay eager all happen before the backend is called, or
without it, so hooks get no event. Instead, a hook's method `traced(trace, files)` is called, if it
has one. Only calls that Dynamo makes anyway are watched: no guard is evaluated twice.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ..core.compile_run import CALLING
from ..patch.live import decorate
from ..record.attempts import ATTEMPT, TraceAttempt
from .early_failures import hooks_with

patched: list[str] = []  # for `debugtrt doctor`
_MAX_WAITING = 1000


@dataclass
class _Backend:
    """A backend that Dynamo calls. It may be a user's function that calls Torch-TensorRT.

    Whether it leads to Torch-TensorRT is known only once one of its compiles reaches a recorder.
    Until then, its traces wait.
    """

    leads_to_tensorrt: bool
    recorders: list[Any] = field(default_factory=list)
    waiting: deque[Any] = field(default_factory=lambda: deque(maxlen=_MAX_WAITING))


_backends: dict[int, _Backend] = {}  # by id: torch's wrappers can't be hashed


def watch_dynamo(undo: ExitStack) -> None:
    """Wrap three private functions of Dynamo. If any is missing, no trace is recorded."""
    with suppress(ImportError, AttributeError):
        from torch._dynamo import convert_frame, guards, symbolic_convert

        watchers: dict[Any, Any] = {
            convert_frame._compile: _watching_traces,
            guards.get_and_maybe_log_recompilation_reasons: _watching_guards,
            symbolic_convert.InstructionTranslatorBase.log_graph_break: _watching_breaks,
        }
        for function, watcher in watchers.items():
            decorate(function, watcher, undo)
            patched.append(f"{function.__module__}.{function.__qualname__}")
        undo.callback(patched.clear)


def _watching_guards(function: Callable[..., list[str]]) -> Callable[..., Any]:
    def watched(*args: Any, **kwargs: Any) -> list[str]:
        reasons = function(*args, **kwargs)
        if (attempt := ATTEMPT.get()) is not None:
            attempt.failed_guards = reasons or ["Dynamo found no reason"]
        return reasons

    return watched


def _watching_breaks(function: Callable[..., None]) -> Callable[..., Any]:
    def watched(self: object, code_options: object, reason: str, exc: Any) -> None:
        if (attempt := ATTEMPT.get()) is not None and not exc.logged:
            attempt.breaks.append(exc)
        function(self, code_options, reason, exc)

    return watched


def _watching_traces(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = functools.cache(lambda: inspect.signature(function))

    def watched(*args: Any, **kwargs: Any) -> Any:
        with _attempting(signature().bind(*args, **kwargs).arguments):
            return function(*args, **kwargs)

    return watched


@contextmanager
def _attempting(call: Mapping[str, Any]) -> Iterator[None]:
    attempt = TraceAttempt(call["code"], call["locals"])
    token = ATTEMPT.set(attempt)
    try:
        yield
    except BaseException as error:
        attempt.error = error
        box = call.get("convert_frame_box")
        attempt.breaks_are_errors = bool(
            call["one_graph"] or getattr(box, "error_on_graph_break", False)
        )
        raise
    finally:
        ATTEMPT.reset(token)
        if not call["export"] and not CALLING.get():
            with suppress(Exception):  # the program matters more than its recording
                _tell(attempt, call["compiler_fn"])
        attempt.error = None  # or its traceback would keep the model alive


def _tell(attempt: TraceAttempt, wrapper: Any) -> None:
    from torch._dynamo.eval_frame import innermost_backend

    wrapper = innermost_backend(wrapper)
    function = getattr(wrapper, "compiler_fn", wrapper)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if package == "torch":  # inductor, or the eager backend of torch.cond
        return
    if id(wrapper) not in _backends:
        weakref.finalize(wrapper, _backends.pop, id(wrapper), None)
        _backends[id(wrapper)] = _Backend(package == "torch_tensorrt")
    backend = _backends[id(wrapper)]

    options = getattr(wrapper, "kwargs", {}).get("options") or {}
    given = hooks_with("traced", options.get("graph_hooks"))
    known = [*given, *backend.recorders]
    backend.recorders += [found for found in attempt.files if found not in known]
    backend.leads_to_tensorrt |= bool(attempt.files)
    recorders = [*given, *(r for r in backend.recorders if r not in given)]
    if backend.leads_to_tensorrt and not recorders:
        return

    from ..record.traces import describe_attempt

    trace = describe_attempt(attempt)
    if not backend.leads_to_tensorrt:
        backend.waiting.append(trace)
        return
    for recorder in recorders:
        for earlier in backend.waiting:
            recorder.traced(earlier, [])
        recorder.traced(trace, attempt.files.get(recorder, []))
    backend.waiting.clear()
