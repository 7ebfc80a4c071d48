"""Run the real converters on each engine's graph without building, past any failure."""

from __future__ import annotations

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch_tensorrt import dtype
from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter
from torch_tensorrt.logging import MESSAGE_LISTENERS

from .._hook_api import (
    GraphHookInfo,
    Phase,
    brief,
    engine_edges,
    first_line,
    is_itensor,
    origin,
    tensorrt_errors,
    tensorrt_type,
    value_of,
)


def check_converters(gm: GraphModule, info: GraphHookInfo) -> None:
    """A graph hook for dry runs. It adds a finding for each node that would not convert."""
    if info.phase is Phase.SUBMODULE and info.runs_in == "tensorrt":
        engine = info.name
    elif (
        info.phase is Phase.COMPILED
        and info.report
        and _is_one_unsplit_engine(gm, info)
    ):
        engine = info.report.segments[0].name
    else:
        return
    for node, reason in failing_nodes(gm, info.settings):
        source, module = origin.source_of(node), origin.module_path(node)
        place = f"{source or 'source unknown'}" + (
            f", module {module}" if module else ""
        )
        info.findings.append(
            {
                "kind": "converter_failure",
                "message": f"{node.name} ({place}) would fail in {engine}: {reason}",
                "node": node.name,
                "op": origin.op_name(node.target),
                "module": module,
                "source": str(source) if source else None,
                "graph_path": info.graph_path,
            }
        )


def _is_one_unsplit_engine(gm: GraphModule, info: GraphHookInfo) -> bool:
    split = any("_run_on_acc" in name for name, _ in gm.named_children())
    return not split and info.report is not None and info.report.engines == 1


def failing_nodes(gm: GraphModule, settings: Any) -> Iterator[tuple[Node, str]]:
    """Each node that fails to convert, given inputs that did.

    A rejected layer spoils its whole network, so after a failure a new network takes up
    the remaining nodes, with the values so far as its inputs.
    """
    settings = copy.copy(settings)
    remaining = [node for node in gm.graph.nodes if node.op.startswith("call_")]
    for node in dict(engine_edges(gm)):
        value = value_of(node)
        if isinstance(value, torch.Tensor) and dtype.try_from(value.dtype) is None:
            yield node, f"its value {brief(value)} can't go into or out of an engine"
    while remaining:
        with _tensorrt_log() as log:
            done, failure = _convert(gm, remaining, settings)
        if failure is not None:
            errors = tensorrt_errors(log)
            yield remaining[done], f"TensorRT says: {errors[0]}" if errors else failure
        remaining = remaining[done + 1 :]


def _convert(
    gm: GraphModule, nodes: list[Node], settings: Any
) -> tuple[int, str | None]:
    """Convert `nodes` until one fails. Returns how many did not, and that one's error."""
    empty = torch.fx.Graph()
    empty.output(())
    interpreter = TRTInterpreter(
        GraphModule(gm, empty), [], compilation_settings=settings
    )
    interpreter.module = gm
    for count, node in enumerate(nodes):
        try:
            for argument in node.all_input_nodes:
                if argument not in interpreter.env:
                    interpreter.env[argument] = _stand_in(interpreter, argument)
        except TypeError:  # its input is of a type that is reported where it is made
            return count, None
        try:
            result = interpreter.env[node] = interpreter.run_node(node)
        except Exception as error:
            return count, first_line(error)
        # TensorRT validates a layer only when asked for a shape.
        for output in result if isinstance(result, (list, tuple)) else [result]:
            if is_itensor(output) and tensorrt_type(output)[0] is None:
                return count, "TensorRT rejects its layers"
    return len(nodes), None


def _stand_in(interpreter: Any, node: Node) -> Any:
    import tensorrt as trt

    if node.op == "get_attr":
        return interpreter.run_node(node)

    def as_input(value: Any, name: str) -> Any:
        if isinstance(value, (list, tuple)):
            return [as_input(item, f"{name}_{i}") for i, item in enumerate(value)]
        if isinstance(value, torch.Tensor):
            shape = [size if type(size) is int else -1 for size in value.shape]
            narrow = value.dtype is torch.float64 and truncate
            kind = dtype._from(torch.float32 if narrow else value.dtype).to(
                trt.DataType
            )
            return interpreter.ctx.net.add_input(name, kind, shape)
        if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
            kinds = {torch.SymInt: trt.int64, torch.SymFloat: trt.float32}
            return interpreter.ctx.net.add_input(
                name, kinds.get(type(value), trt.bool), [1]
            )
        return value

    truncate = interpreter.compilation_settings.truncate_double
    return as_input(value_of(node), node.name)


@contextmanager
def _tensorrt_log() -> Iterator[list[tuple[str, str]]]:
    """Collect TensorRT's messages in place of logging them."""
    messages: list[tuple[str, str]] = []

    def note(severity: Any, text: str) -> None:
        messages.append((severity.name.lower(), text))

    logger = logging.getLogger("torch_tensorrt [TensorRT Conversion Context]")
    was_disabled, logger.disabled = logger.disabled, True
    MESSAGE_LISTENERS.append(note)
    try:
        yield messages
    finally:
        MESSAGE_LISTENERS.remove(note)
        logger.disabled = was_disabled
