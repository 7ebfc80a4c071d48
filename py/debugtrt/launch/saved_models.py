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

from ..checks.call_errors import explain_calls
from ..format.findings import Finding, Place
from ..graphs.analysis import tensors_in
from ..graphs.hook_api import in_hook, value_of
from ..graphs.node_facts import about_line
from ..patch.live import decorate
from ..record.titles import calling_line

Function = Callable[..., Any]
_WITH_A_GRAPH = (GraphModule, ExportedProgram)


def watch_saved_models(report: Callable[[Finding], None]) -> None:
    loaded: weakref.WeakSet[ExportedProgram] = weakref.WeakSet()
    being_saved: list[Any] = []

    def saved(save: Function) -> Function:
        def saving(module: Any, *args: Any, **kwargs: Any) -> Any:
            was, being_saved[:] = list(being_saved), [module]
            try:
                return save(module, *args, **kwargs)
            finally:
                being_saved[:] = was

        return functools.wraps(save)(saving)

    def compared(save: Function) -> Function:
        def saving(program: Any, *args: Any, **kwargs: Any) -> Any:
            if being_saved and _is_dynamic(being_saved[0]) and not _is_dynamic(program):
                what = (
                    "saves the model for the example's sizes only, though it was compiled for "
                    "dynamic ones."
                )
                found = _about("option_ignored", "torch_tensorrt.save", what)
                cure = "Give save the compile's dynamic_shapes, or Input specs with its ranges."
                report(
                    found.with_facts({"option": "dynamic_shapes", "way_round": cure})
                )
            return save(program, *args, **kwargs)

        return functools.wraps(save)(saving)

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

    decorate(torch_tensorrt.save, saved)
    decorate(torch.export.save, compared)
    decorate(torch.export.load, noted)
    decorate(ExportedProgram.module, watched)


def _is_dynamic(model: Any) -> bool:
    nodes = (
        model.graph.find_nodes(op="placeholder")
        if isinstance(model, _WITH_A_GRAPH)
        else ()
    )
    tensors = tensors_in(list(map(value_of, nodes)))
    return any(not str(size).isdecimal() for tensor in tensors for size in tensor.shape)


def _has_engines(program: ExportedProgram) -> bool:
    return any("execute_engine" in str(node.target) for node in program.graph.nodes)


def _about(kind: str, who: str, what: str) -> Finding:
    line = calling_line()
    message = f"{who} ({line or 'line unknown'}) {what}"
    return Finding(kind, message, place=about_line(line))
