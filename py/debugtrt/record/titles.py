"""What to call a compile: its model or function, and the line that asked for it."""

from __future__ import annotations

import linecache
import re
import sys
from types import CodeType, FrameType

import torch
from torch.fx import GraphModule

from ..format.from_core import SourceLine
from .causes.frames import is_users


def calling_line() -> SourceLine | None:
    """The innermost line of the user's own on the stack."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        if is_users(file):
            line = frame.f_lineno
            return SourceLine(file, line, linecache.getline(file, line).strip())
        frame = frame.f_back
    return None


def function_of(code: CodeType) -> tuple[str, int, bool]:
    """Its name, its first line, and whether it is the rest of a function after a break."""
    # Dynamo goes on in a function that it names after the place.
    resumed = re.fullmatch(r"torch_dynamo_resume_in_(.*)_at_(\d+)", code.co_name)
    if resumed:
        return resumed[1], int(resumed[2]), True
    return code.co_name, code.co_firstlineno, False


def title_of(gm: GraphModule | None, caller: SourceLine | None) -> str | None:
    """`steps (model.py:12)` under torch.compile, and `ResNet (script.py:30)` otherwise."""
    context = torch._guards.TracingContext.try_get()
    if torch._guards.CompileContext.try_get() and context and context.traced_code:
        code = context.traced_code[0]
        name, line, _ = function_of(code)
        return f"{name} ({SourceLine(code.co_filename, line, '')})"
    stacks = (
        node.meta.get("nn_module_stack") for node in (gm.graph.nodes if gm else ())
    )
    outermost = next((next(iter(stack.values())) for stack in stacks if stack), None)
    if outermost is None or outermost[0]:  # the model itself has the empty path
        return f"a model ({caller})" if caller else None
    name = str(outermost[1]).rpartition(".")[2]
    return f"{name} ({caller})" if caller else name


def graph_break_of(gm: GraphModule) -> str | None:
    """Why Dynamo ended this graph before the end of the function, and where."""
    cause = getattr(gm, "compile_subgraph_reason", None)
    if cause is None or not cause.graph_break:
        return None
    said = str(cause.reason).strip().partition("\n  Hint")[0]
    reason = " ".join(said.replace("\n  Explanation:", ".").split())
    frames = cause.user_stack[-1:]
    places = [str(SourceLine(frame.filename, frame.lineno, "")) for frame in frames]
    return ": ".join([*places, reason])
