"""Run the real converters on each engine's graph, without building or stopping at a failure."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch_tensorrt import dtype
from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter

from ..format.findings import FAULT, WARNING, Finding, Place
from ..graphs.analysis import used_items
from ..graphs.forms import form_problem
from ..graphs.hook_api import (
    GraphHookInfo,
    brief,
    engine_edges,
    first_line,
    is_itensor,
    origin,
    tensorrt_errors,
    tensorrt_log,
    tensorrt_type,
    value_of,
    without_hooks,
)
from ..graphs.remedies import excluding
from ..network.hook import shows_one_engine


def check_converters(gm: GraphModule, info: GraphHookInfo) -> None:
    """A graph hook for dry runs. It adds a finding for each node that converts badly."""
    if not shows_one_engine(gm, info):
        return
    unsplit = info.report.segments[0].name if info.report else "the engine"
    engine = info.graph_path or unsplit
    nodes = {node.name: node for node in gm.graph.nodes}
    for problem in converter_problems(gm, info.settings):
        node = nodes[problem.place.node]
        source, module = origin.source_of(node), origin.module_path(node)
        place = Place(
            graph_path=info.graph_path,
            node=node.name,
            op=origin.op_name(node.target),
            module=module,
            source=source and str(source),
        )
        at = f"{source or 'source unknown'}{f', module {module}' if module else ''}"
        would = (
            "would fail" if problem.level == FAULT else "would differ from the graph"
        )
        message = f"{node.name} ({at}) {would} in {engine}: {problem}"
        facts = {"reason": str(problem), "converts": problem.level != FAULT}
        remedy = excluding([node], info.settings)
        found = Finding("converter_failure", message, FAULT, place, remedy, facts)
        info.findings.append(found.for_users())


def _problem(node: Node, reason: str, level: str = FAULT) -> Finding:
    """Make a finding. `level` is WARNING if the node converts, but to a wrong shape or dtype."""
    return Finding("converter_failure", reason, level, Place(node=node.name))


def converter_problems(gm: GraphModule, settings: Any) -> Iterator[Finding]:
    """Yield a finding for each node whose own conversion goes wrong.

    A rejected layer spoils its whole network, so after a failure a new network takes up
    the remaining nodes, with the values so far as its inputs.
    """
    settings = copy.copy(without_hooks(settings))
    remaining = [node for node in gm.graph.nodes if node.op.startswith("call_")]
    for node in dict(engine_edges(gm)):
        value = value_of(node)
        if isinstance(value, torch.Tensor) and dtype.try_from(value.dtype) is None:
            reason = f"its value {brief(value)} can't go into or out of an engine"
            yield _problem(node, reason)
    while remaining:
        with tensorrt_log(quiet=True) as log:
            done, problem = _convert(gm, remaining, settings)
        errors = tensorrt_errors(log)
        if problem is not None and problem.level == FAULT and errors:
            yield replace(problem, message=f"TensorRT says: {errors[0]}")
        elif problem is not None:
            yield problem
        remaining = remaining[done + 1 :]


def _convert(
    gm: GraphModule, nodes: list[Node], settings: Any
) -> tuple[int, Finding | None]:
    """Convert `nodes` until one goes wrong. Returns the number converted, and the problem."""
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
        # An input has an unsupported type, which is reported at the node that makes it.
        except TypeError:
            return count, None
        try:
            result = interpreter.env[node] = interpreter.run_node(node)
        except Exception as error:
            return count, _problem(node, first_line(error))
        # TensorRT validates a layer only when asked for a shape.
        for output in result if isinstance(result, (list, tuple)) else [result]:
            if is_itensor(output) and tensorrt_type(output)[0] is None:
                return count, _problem(node, "TensorRT rejects its layers")
        if problem := _wrong_form(node, result, settings.truncate_double):
            return count, _problem(node, f"its converter gives {problem}", WARNING)
    return len(nodes), None


def _wrong_form(node: Node, result: Any, truncate_double: bool) -> str | None:
    """How the tensors that the converter gave differ from the graph's in shape or dtype."""
    expected = value_of(node)
    pairs = [(expected, result)]
    if isinstance(expected, (list, tuple)) and isinstance(result, (list, tuple)):
        pairs = [
            (expected[at], result[at]) for at in used_items(node) if at < len(result)
        ]
    for want, got in pairs:
        if isinstance(want, torch.Tensor) and is_itensor(got):
            shape, name = tensorrt_type(got)
            kind = getattr(torch, name.removeprefix("torch."), None)
            if shape is not None and isinstance(kind, torch.dtype):
                problem = form_problem(want, shape, kind, truncate_double)
                if problem is not None:
                    return problem
    return None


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
