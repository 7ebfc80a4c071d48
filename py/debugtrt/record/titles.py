"""What to call a compile: its model or function, and the line that asked for it."""

from __future__ import annotations

import inspect
import linecache
import re
import sys
import traceback
from types import FrameType

import torch
from torch.fx import GraphModule

from ..format.from_core import SourceLine
from ..graphs.hook_api import is_library_file, source_line
from .attempts import TraceAttempt, current_attempt
from .causes.frames import is_users
from .plain_data import outside_text


def line_of_call() -> SourceLine | None:
    """The user's line that calls a compiled model, outside the code that Dynamo rewrote."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    entries = [
        f for f in frames if f.f_globals.get("__name__") == "torch._dynamo.eval_frame"
    ]
    return calling_line(entries[-1] if entries else None)


def calling_line(frame: FrameType | None = None) -> SourceLine | None:
    """The innermost line of the user's own on the stack, or outside `frame`."""
    frame = frame or sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if is_users(file):
            return line_at(file, frame.f_lineno)
        frame = frame.f_back
    return None


def module_class(attempt: TraceAttempt) -> type | None:
    """The class of the module whose method is traced, or that torch's own wrapper calls."""
    wrapped = (
        is_library_file(attempt.code.co_filename) and "self" not in attempt.variables
    )
    kind = type(attempt.variables.get("fn" if wrapped else "self"))
    return kind if issubclass(kind, torch.nn.Module) else None


def function_of(attempt: TraceAttempt) -> tuple[str, SourceLine, bool]:
    """The traced function's name, its first line, and whether it resumes after a graph break."""
    code, owner = attempt.code, module_class(attempt)
    # For one of torch's own modules, such as a Sequential, the user wrote only the call.
    if owner and is_library_file(code.co_filename) and (caller := calling_line()):
        return "forward", caller, False
    # Libraries decorate `forward`, and Dynamo then starts in the decorator's `wrapper`.
    method = inspect.getattr_static(owner, "forward", None)
    if inspect.isfunction(method) and method.__code__ is code:
        code = getattr(inspect.unwrap(method), "__code__", code)
    # After a break, Dynamo goes on in a function that it names after the place.
    resumed = re.fullmatch(r"torch_dynamo_resume_in_(.*)_at_(\d+)", code.co_name)
    name, line = resumed.groups() if resumed else (code.co_name, code.co_firstlineno)
    return name, line_at(code.co_filename, int(line)), bool(resumed)


def qualified_name(attempt: TraceAttempt) -> str:
    """`Detector.forward`"""
    return ".".join(filter(None, (_class_of(attempt), function_of(attempt)[0])))


def _class_of(attempt: TraceAttempt) -> str | None:
    """The module's own class, since its `forward` may be inherited or a decorator's wrapper."""
    if owner := module_class(attempt):
        return owner.__name__
    # After a break, `self` is there only if it is still needed, so use the qualified name. Python
    # 3.10 lacks `co_qualname`.
    *outer, _ = getattr(attempt.code, "co_qualname", "").split(".")
    return str(outer[-1]) if outer and outer[-1] != "<locals>" else None


def line_at(file: str, number: int) -> SourceLine:
    return source_line(file, number, linecache.getline(file, number))


def title_of(
    gm: GraphModule | None, caller: SourceLine | None
) -> tuple[str | None, SourceLine | None]:
    """The function and its line under torch.compile, and else the model and the `caller`."""
    if (attempt := current_attempt()) is not None:
        return qualified_name(attempt), function_of(attempt)[1]
    nodes = gm.graph.nodes if gm else ()
    stacks = (node.meta.get("nn_module_stack") for node in nodes)
    # The model itself has the empty path. Export's own checks of sizes have another.
    entries = (next(iter(stack.values())) for stack in stacks if stack)
    outermost = next((entry for entry in entries if not entry[0]), None)
    if outermost is None:
        return "a model" if caller else None, caller
    return str(outermost[1]).rpartition(".")[2], caller


def graph_break_of(gm: GraphModule | None) -> tuple[str | None, str | None]:
    """Why Dynamo ended this graph before the end of the function, and where."""
    cause = getattr(gm, "compile_subgraph_reason", None)
    if cause is None or not cause.graph_break:
        return None, None
    said = str(cause.reason).strip().partition("\n  Hint")[0]
    reason = " ".join(said.replace("\n  Explanation:", ".").split())
    frames = cause.user_stack[-1:]
    places = [str(source_line(frame.filename, frame.lineno, "")) for frame in frames]
    return outside_text(reason), next(iter(places), None)
