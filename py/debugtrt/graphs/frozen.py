"""A copy of a graph that later stages can't change. It shares the weights."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .hook_api import nested_graphs


@dataclass(frozen=True, eq=False)
class FrozenGraph:
    """Cheaper than a `GraphModule`, since no code is generated for it."""

    graph: Graph
    # By target, what its nodes refer to: tensors, modules, and other frozen graphs.
    attributes: Mapping[str, Any]
    # Whether it is to run under the caller's autocast, which decomposition turns into casts.
    under_autocast: bool = False

    @property
    def placeholders(self) -> list[Node]:
        return list(self.graph.find_nodes(op="placeholder"))

    def nodes(self) -> Iterator[Node]:
        """This graph's nodes, and those of the graphs inside it."""
        yield from self.graph.nodes
        for inner in self.attributes.values():
            if isinstance(inner, FrozenGraph):
                yield from inner.nodes()

    def tensors(self) -> Iterator[torch.Tensor]:
        """The weights and constants that it and the graphs inside it read."""
        for value in self.attributes.values():
            if isinstance(value, FrozenGraph):
                yield from value.tensors()
            elif isinstance(value, torch.Tensor):
                yield value

    def copy(self) -> FrozenGraph:
        """A copy with nodes of its own, which the caller may edit."""
        return replace(self, graph=_copy_nodes(self.graph)[0])

    def returning(self, nodes: Sequence[Node]) -> FrozenGraph:
        """The part that computes `nodes`, and returns them. It takes the same inputs."""
        graph, copies = _copy_nodes(self.graph)
        graph.erase_node(graph.output_node())
        graph.output(tuple(copies[node] for node in nodes))
        for node in reversed(graph.nodes):
            if not node.users and node.op not in ("placeholder", "output"):
                graph.erase_node(node)
        return FrozenGraph(graph, self.attributes)

    def module(self) -> GraphModule:
        """A new module, which the compiler may edit."""
        attributes = {
            target: value.module() if isinstance(value, FrozenGraph) else value
            for target, value in self.attributes.items()
        }
        return GraphModule(attributes, _copy_nodes(self.graph)[0])


def joined(path: str, target: object) -> str:
    """The path of the attribute `target` of the graph at `path`."""
    return f"{path}.{target}" if path else str(target)


def freeze(
    gm: GraphModule,
    parts: Mapping[str, GraphModule | FrozenGraph] | None = None,
    path: str = "",
) -> FrozenGraph:
    """Freeze `gm`. `parts` replace submodules by path, such as those that are now engines."""
    graph, parts = _copy_nodes(gm.graph)[0], parts or {}
    attributes = {}
    for node in list(graph.nodes):
        if node.op == "call_module" and node.target == "_guards_fn":
            graph.erase_node(node)  # export's check of the caller's arguments
        elif node.op in ("get_attr", "call_module"):
            inner = joined(path, node.target)
            value = parts[inner] if inner in parts else _attribute(gm, node)
            if isinstance(value, GraphModule):
                value = freeze(value, parts, inner)
            attributes[node.target] = value
    return FrozenGraph(graph, attributes)


def constants_of(gm: GraphModule) -> dict[str, torch.Tensor]:
    """The tensors that `gm` and the graphs inside it read, by path."""
    return {
        joined(path, node.target): value
        for path, part in nested_graphs(gm)
        for node in part.graph.find_nodes(op="get_attr")
        if isinstance(value := _attribute(part, node), torch.Tensor)
    }


def _attribute(gm: GraphModule, node: Node) -> Any:
    try:
        return operator.attrgetter(str(node.target))(gm)
    except AttributeError:  # conversion deletes folded constants
        return None


def _copy_nodes(source: Graph) -> tuple[Graph, dict[Node, Node]]:
    graph = Graph()
    copies: dict[Node, Node] = {}
    for node in source.nodes:
        twin = copies[node] = graph.node_copy(node, copies.__getitem__)
        twin.name = node.name
        if "nn_module_stack" in node.meta:  # up to 2.14, conversion pops from it
            twin.meta["nn_module_stack"] = copy.copy(node.meta["nn_module_stack"])
    return graph, copies
