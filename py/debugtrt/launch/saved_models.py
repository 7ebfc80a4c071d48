"""Follow a model through `torch_tensorrt.save` and `load`, which no graph hook sees."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch_tensorrt
from torch.export import ExportedProgram
from torch.fx import GraphModule

from ..checks.call_errors import explain_calls, report_if_uncaught
from ..format.findings import Finding, Place
from ..graphs.hook_api import first_line, in_hook
from ..graphs.node_facts import about_line
from ..patch.live import decorate
from ..record.titles import calling_line

Function = Callable[..., Any]


def watch_saved_models(report: Callable[[Finding], None]) -> None:
    loaded: weakref.WeakSet[ExportedProgram] = weakref.WeakSet()

    def explained(function: Function) -> Function:
        def explaining(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                what = f"fails with {first_line(error)}"
                found = _about(
                    "call_failed", f"torch_tensorrt.{function.__name__}", what
                )
                report_if_uncaught(error, found, report)
                raise

        return functools.wraps(function)(explaining)

    def noted(load: Function) -> Function:
        def loading(*args: Any, **kwargs: Any) -> Any:
            model = load(*args, **kwargs)
            is_program = isinstance(model, ExportedProgram)
            if (
                is_program
                and model not in loaded
                and _has_engines(model)
                and not in_hook()
            ):
                loaded.add(model)
                what = "loads a compiled model. Its numbers can't be checked without its graph."
                report(_about("loaded", "The program", what))
            return model

        return functools.wraps(load)(loading)

    def watched(unlift: Function) -> Function:
        def unlifting(program: ExportedProgram, *args: Any, **kwargs: Any) -> Any:
            module = unlift(program, *args, **kwargs)
            if program in loaded and isinstance(module, GraphModule):
                explain_calls(module, {}, Place()).listeners.append(report)
            return module

        return unlifting

    decorate(torch_tensorrt.save, explained)
    decorate(torch_tensorrt.load, explained)
    decorate(torch.export.load, noted)
    decorate(ExportedProgram.module, watched)


def _has_engines(program: ExportedProgram) -> bool:
    return any("execute_engine" in str(node.target) for node in program.graph.nodes)


def _about(kind: str, who: str, what: str) -> Finding:
    line = calling_line()
    message = f"{who} ({line or 'line unknown'}) {what}"
    return Finding(kind, message, place=about_line(line))
