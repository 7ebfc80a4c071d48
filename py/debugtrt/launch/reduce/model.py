"""A program as a flat list of ops, with an outline of each value."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only

from ...graphs.analysis import is_item
from ...graphs.execution import NodeValue, StopRun, execute, host_copy
from ...graphs.frozen import freeze
from .literals import TensorOutline
from .stand_ins import stand_ins


@dataclass(frozen=True)
class Candidate:
    """Part of a model. What its ops read from the rest becomes an input or a constant."""

    ops: tuple[Node, ...]
    bypassed: frozenset[Node] = frozenset()  # their users read their input instead
    # The names of the values, and of the ops, that keep the model's real data. None means all.
    real: frozenset[str] | None = frozenset()
    bound: int | None = None  # the largest magnitude of integers in made-up tensors


class FlatProgram:
    def __init__(self, program: ExportedProgram) -> None:
        self.gm = _flattened(program.module())
        nodes = list(self.gm.graph.nodes)
        self.inputs = [node for node in nodes if node.op == "placeholder"]
        self.ops = tuple(n for n in nodes if n.op == "call_function" and not is_item(n))
        self.outputs = self.gm.graph.output_node().all_input_nodes
        self.varying = set(self.inputs)  # the others are constant, and may get folded
        for node in nodes:
            if not self.varying.isdisjoint(node.all_input_nodes):
                self.varying.add(node)

        args, kwargs = program.example_inputs
        order = program.call_spec.in_spec.child(1).context
        examples = tree_leaves((args, [kwargs[name] for name in order]))
        self._graph = freeze(self.gm)
        self._examples = examples
        self._stored: dict[Node, Any] = dict(zip(self.inputs, examples, strict=True))
        for node in self.gm.graph.find_nodes(op="get_attr"):
            self._stored[node] = operator.attrgetter(node.target)(self.gm)
        # Every node gets an outline, unless PyTorch can't run the model.
        self.outlines = {node: _outlined(value) for node, value in self._stored.items()}
        self.outlines.update(self._run(nodes, _outlined))
        self.stand_ins = functools.cache(stand_ins)

    def true_values(self, nodes: Collection[Node]) -> dict[Node, Any]:
        """Copies of the values of `nodes`. The model is run again for them."""
        stored = {n: host_copy(self._stored[n]) for n in nodes if n in self._stored}
        computed = [node for node in nodes if node not in stored]
        return {**stored, **(self._run(computed, host_copy) if computed else {})}

    def _run(
        self, nodes: Iterable[Node], keep: Callable[[Any], Any]
    ) -> dict[Node, Any]:
        wanted, found = {node.name: node for node in nodes}, {}

        def note(ran: NodeValue) -> None:
            if ran.key in wanted:
                found[wanted[ran.key]] = keep(ran.value)
                if len(found) == len(wanted):
                    raise StopRun

        execute(self._graph, self._examples, on_value=note)
        return found

    def size(self, candidate: Candidate) -> int:
        """The number of ops, including those in the bodies of higher-order ops such as `cond`."""
        used = {self.body(node) for op in candidate.ops for node in op.all_input_nodes}
        bodies = [part for body in used if body is not None for part in body.modules()]
        graphs = (part.graph for part in bodies if isinstance(part, GraphModule))
        inner = [n for g in graphs for n in g.nodes if n.op == "call_function"]
        return len(candidate.ops) + sum(not is_item(node) for node in inner)

    def body(self, node: Node) -> GraphModule | None:
        value = self._stored.get(node)
        return value if isinstance(value, GraphModule) else None

    def named(self, names: Sequence[str]) -> list[Node]:
        found = {maker(node) for node in self.gm.graph.nodes if node.name in names}
        return [op for op in self.ops if op in found]


def _outlined(value: Any) -> Any:
    return tree_map_only(torch.Tensor, TensorOutline.of, value)


def maker(node: Node) -> Node:
    while is_item(node):
        node = node.all_input_nodes[0]
    return node


def readers(node: Node) -> list[Node]:
    return [r for u in node.users for r in (readers(u) if is_item(u) else [u])]


def shortcut(node: Node) -> Node | None:
    """An input of `node` that has its shape and dtype, and so could stand for it."""

    def form(of: Node) -> str | None:
        value = of.meta.get("val")
        return (
            f"{value.shape}{value.dtype}" if isinstance(value, torch.Tensor) else None
        )

    return next(
        (n for n in node.all_input_nodes if form(n) and form(n) == form(node)), None
    )


def _flattened(gm: GraphModule) -> GraphModule:
    """Inline `no_grad` blocks. Each is exported as one op, which may hold the whole model."""
    graph = Graph()
    # The top graph's nodes keep their names, since failures are reported in them.
    taken = {node.name for node in gm.graph.nodes}

    def copy_nodes(source: GraphModule, copies: dict[Node, Any], prefix: str) -> Any:
        for node in source.graph.nodes:
            if node.op == "output":
                return torch.fx.map_arg(node.args[0], copies.__getitem__)
            if node in copies or node.op == "call_module":  # only export's guards
                continue
            if getattr(node.target, "__name__", "") == "wrap_with_set_grad_enabled":
                path = str(node.args[1].target)
                body: Any = source.get_submodule(path)
                given = torch.fx.map_arg(node.args[2:], copies.__getitem__)
                inner = dict(
                    zip(body.graph.find_nodes(op="placeholder"), given, strict=True)
                )
                copies[node] = copy_nodes(body, inner, f"{prefix}{path}.")
            elif is_item(node) and isinstance(copies[node.args[0]], (list, tuple)):
                copies[node] = copies[node.args[0]][node.args[1]]
            else:
                args, kwargs = torch.fx.map_arg(
                    (node.args, node.kwargs), copies.__getitem__
                )
                target = prefix + node.target if node.op == "get_attr" else node.target
                name = (
                    f"inner_{node.name}" if prefix and node.name in taken else node.name
                )
                copies[node] = graph.create_node(node.op, target, args, kwargs, name)
                copies[node].meta = dict(node.meta)

    graph.output(copy_nodes(gm, {}, ""))
    return GraphModule(gm, graph)
