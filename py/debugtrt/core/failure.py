"""Find the node behind a failed stage, from evidence only: a layer that TensorRT's log
names, the node that an interpreter was running, or a dtype that no engine can take."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch.fx import GraphModule, Node

from . import origin
from .compile_info import CompileInfo
from .converted import nested_graphs
from .decisions import op_name
from .explanation import NOTE_TITLE, code_row, failure_headline, failure_rows, layout
from .hook_info import GraphHookError, Phase
from .naming import branch_key
from .partition_summary import brief
from .text import printable
from .values import value_of

# "ITensor::getDimensions: Error Code 3: API Usage Error (REASON In f at /file.cpp:828)"
# On Windows, f comes with its class and namespace.
_FRAMING = re.compile(
    r"^.*?Error Code \d+: [\w ]+ \((.*?)(?: In \S+ at \S+)?\s*\)\s*$", re.S
)
# On a machine with no driver, TensorRT follows each error with an error about the driver.
# TensorRT-RTX 1.4 also starts each build with such an error, which gives no reason.
_NOISE = re.compile(r"catchCudaError|Cuda Runtime \(In ")


@dataclass(frozen=True)
class Blame:
    """Nodes are named as in `CompileInfo.layers`. None means that there is no evidence."""

    reason: str
    node: str | None = None
    tripped: str | None = None  # the node that the exception was raised for
    layer: str | None = None
    tensorrt: tuple[str, ...] = ()  # TensorRT's errors, without their framing
    exclude: str | None = None  # an op whose exclusion from TensorRT avoids the failure


def nodes_by_name(gm: GraphModule) -> dict[str, Node]:
    return {
        branch_key(path, node.name): node
        for path, part in nested_graphs(gm)
        for node in part.graph.nodes
    }


def tensorrt_errors(messages: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """The distinct errors among TensorRT's messages, without their framing."""
    errors = (text for kind, text in messages if "error" in kind)
    logged = (text for text in errors if not _NOISE.search(text))
    return tuple(dict.fromkeys(_FRAMING.sub(r"\1", text) for text in logged))


def blame(gm: GraphModule, info: CompileInfo) -> Blame:
    assert info.error is not None
    error = info.error
    if isinstance(error, GraphHookError):
        return Blame(first_line(error))
    nodes = nodes_by_name(gm)
    tripped = _running_node(error, nodes)
    errors = tensorrt_errors(info.messages)

    for text in errors:
        named = [
            (text.index(layer.name), -len(layer.name), layer.name, node)
            for node, layers in (info.layers or {}).items()
            for layer in layers
            if layer.name in text
        ]
        if named and "::setName" not in text:
            *_, layer, node = min(named)
            reason = f"TensorRT says: {text.removeprefix(layer).lstrip(': ')}"
            return Blame(
                reason, node, tripped, layer, errors, _op_to_exclude(nodes.get(node))
            )

    reason = first_line(error)
    if info.phase is not Phase.CONVERSION:
        return Blame(reason, tripped, tripped)
    if tripped is not None and nodes[tripped].op not in ("placeholder", "output"):
        return Blame(
            reason, tripped, tripped, None, errors, _op_to_exclude(nodes[tripped])
        )
    for node_at_edge, role in engine_edges(gm):
        dtype = getattr(value_of(node_at_edge), "dtype", None)
        if dtype is not None and re.search(rf"{dtype}\b", str(error)):
            value = brief(value_of(node_at_edge))
            reason = f"its value {value} can't be an {role} of an engine. {reason}"
            return Blame(reason, node_at_edge.name, None, None, errors)
    if errors:
        reason = f"TensorRT says: {errors[0]}"
    return Blame(reason, tripped, tripped, None, errors)


def note_for(gm: GraphModule, info: CompileInfo) -> str:
    """What can be said of a failure from the graph as it stood."""
    found = blame(gm, info)
    node = nodes_by_name(gm).get(found.node or "")
    op, place = None, []
    if node is not None:
        op = op_name(node.target) if node.op == "call_function" else None
        code = code_row(origin.source_of(node), origin.module_path(node))
        place = [("your code", code)]
    workaround = found.exclude and f'torch_executed_ops={{"{found.exclude}"}}'
    rows = failure_rows(
        op, place, found.layer, found.reason, found.tensorrt, workaround
    )
    headline = failure_headline(found.node, found.tripped, found.reason)
    return titled(info, layout(headline, rows))


def titled(info: CompileInfo, text: str) -> str:
    title = f"{NOTE_TITLE} {info.index} ({info.phase} {info.name})."
    return f"{printable(title)}\n{text}"


def first_line(error: BaseException) -> str:
    while error.__cause__ is not None and str(error.__cause__) in str(error):
        if isinstance(error, GraphHookError):
            break
        error = error.__cause__  # the outer error only repeats this one
    text = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _running_node(error: BaseException | None, nodes: dict[str, Node]) -> str | None:
    """The innermost of `nodes` that an FX interpreter was running, or running a copy of."""
    names = {(id(node.graph), node.name): name for name, node in nodes.items()}
    found = None
    while error is not None:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_code is torch.fx.Interpreter.run.__code__:
                node = frame.f_locals.get("node")
                for key in identities(node) if isinstance(node, Node) else ():
                    if key in names:
                        found = names[key]
                        break
        error = error.__cause__
    return found


def identities(node: Node) -> list[tuple[int, str]]:
    """(id of the graph, name) of `node`, then of the nodes that it was traced from."""
    return [(id(node.graph), node.name), *traced_from(node)]


def traced_from(node: Node) -> Iterator[tuple[int, str]]:
    """(id of the graph, name) of each node that `node` was traced from, nearest first."""
    sources = list(node.meta.get("from_node", ()))
    for source in sources:
        yield source.graph_id, source.name
        sources.extend(source.from_node)


def engine_edges(gm: GraphModule) -> Iterator[tuple[Node, str]]:
    for node in gm.graph.find_nodes(op="placeholder"):
        yield node, "input"
    for output in gm.graph.find_nodes(op="output"):
        for node in output.all_input_nodes:
            yield node, "output"


def _op_to_exclude(node: Node | None) -> str | None:
    """The op of `node`, if `torch_executed_ops` can keep it away from its converter."""
    if node is None or not isinstance(node.target, torch._ops.OpOverload):
        return None
    return op_name(node.target)
