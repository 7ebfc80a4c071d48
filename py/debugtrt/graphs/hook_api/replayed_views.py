"""Restore the true origin of a view that functionalization has traced again.

After an in-place op, a view of that tensor is traced again when some node uses it. The new node
gets the view's stack trace, but the `from_node` and the module of the node that uses it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from ...core.failure import traced_from as claimed_sources
from ...core.scope import ScopedVar


class View(NamedTuple):
    name: str
    module_stack: Any
    # Set if the view and the node that uses it share a source line, since only the shape then
    # tells the two apart.
    shape: str | None


# By the view's stack trace, and then by (id of the graph, name) of a node that uses it.
Views = Mapping[str, Mapping[tuple[int, str], list[View]]]

# The views of the input graph that decomposition may trace again.
VIEWS: ScopedVar[Views | None] = ScopedVar(None, seen_by_hooks=True)


def traced_from(node: Node) -> Iterator[tuple[int, str]]:
    """The nodes that `node` was traced from, with a replayed view in place of its user."""
    views = VIEWS.get()
    for source in claimed_sources(node):
        if view := views and replayed(views, node, source):
            yield source[0], view.name
            return
        yield source


def module_stack(node: Node) -> Any:
    """The `nn_module_stack` of `node`, or of the view that it is a replay of."""
    views = VIEWS.get()
    if views and node.meta.get("stack_trace") in views:
        for source in claimed_sources(node):
            if view := replayed(views, node, source):
                return view.module_stack
    return node.meta.get("nn_module_stack")


def views_to_replay(graph: object) -> Views:
    """The views of written tensors, in a graph that is yet to be functionalized."""
    found: dict[str, dict[tuple[int, str], list[View]]] = {}
    chains: dict[Node, list[Node]] = {}  # a node, and the views that it is a view of
    for node in graph.nodes if isinstance(graph, torch.fx.Graph) else ():
        for view in (v for used in node.all_input_nodes for v in chains.get(used, ())):
            trace = view.meta["stack_trace"]
            shape = _shape(view) if trace == node.meta.get("stack_trace") else None
            users = found.setdefault(trace, {})
            entry = View(view.name, view.meta.get("nn_module_stack"), shape)
            users.setdefault((id(graph), node.name), []).append(entry)
        if _aliases_a_written_tensor(node) and node.meta.get("stack_trace"):
            chains[node] = [node, *chains.get(node.all_input_nodes[0], ())[:8]]
    return found


def replayed(views: Views, node: Node, source: tuple[int, str]) -> View | None:
    """The view that `node` is a replay of, if it claims to be traced from `source`."""
    for view in views.get(node.meta.get("stack_trace", ""), {}).get(source, ()):
        is_view = getattr(node.target, "is_view", False)
        if view.shape is None or (is_view and view.shape == _shape(node)):
            return view
    return None


def _value(node: Node) -> object:
    return node.meta.get("val", node.meta.get("example_value"))


def _shape(node: Node) -> str:
    return str(getattr(_value(node), "shape", None))


def _aliases_a_written_tensor(node: Node) -> bool:
    value = _value(node)
    if (
        not isinstance(value, torch.Tensor)
        or value.is_inference()
        or not value._version
    ):
        return False
    if value.layout is not torch.strided:
        return False
    bases = (
        b for b in map(_value, node.all_input_nodes[:1]) if isinstance(b, torch.Tensor)
    )
    dense = (base for base in bases if base.layout is torch.strided)
    return any(base.untyped_storage() is value.untyped_storage() for base in dense)
