"""Link the nodes of a stage to those of the stage before, on evidence alone.

A node is either *kept*, the same node as before even if copied, renamed or edited, or new
with a *link* to the earlier nodes that it came from. `Linker.link` tries, in this order:

    identity     it is the same Python object
    name         a placeholder with the same name;  position: at the same position
    copy         same name and target, and the very metadata objects of the earlier node
    boundary     a submodule's input or result, standing for a node on the other side
    metadata     a pass gave it an earlier node's metadata;  folded: and it is a constant
    from_node    the tracer says so
    replaced     it took over the earlier node's users;  inserted: and it uses that node

A new node for which none of these holds has no link.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from .node_text import arguments
from .node_versions import NodeText
from .origin import traced_from


@dataclass(eq=False, slots=True)
class TrackedNode:
    """A node as it was when last looked at. Passes edit `node` itself in place."""

    id: int
    node: Node
    path: str  # of its graph
    text: NodeText
    # FX replaces these objects when it edits a node, so `is` tells whether it has.
    target: Any
    args: Any
    kwargs: Any
    value: Any


_SHARED = frozenset({type(None), bool, int, float, str})
_EMPTY = ()


def _mark(node: Node) -> int | None:
    """The identity of a metadata object that only this node and its copies hold.

    Python shares small numbers, None and the like between unrelated nodes, so a value
    of those types identifies nothing.
    """
    value = node.meta.get("val")
    if type(value) not in _SHARED and value is not _EMPTY:
        return id(value)
    sources = node.meta.get("from_node")
    return id(sources) if sources else None


class Linker:
    """Links the nodes of `graphs`, by path, to the `old` ones.

    ::

        link()
        ├── _by_metadata()      for nodes that are new Python objects
        │   ├── _keep_signature()
        │   └── _keep_copy()
        ├── _by_edges()         for those whose metadata says nothing
        │   └── _link_cone()
        └── _keep_twins()       after each: a lone heir with the same op is the old node
    """

    def __init__(
        self, old: Sequence[TrackedNode], graphs: Mapping[str, Sequence[Node]]
    ) -> None:
        self.kept: dict[Node, tuple[TrackedNode, str]] = {}
        self.links: dict[Node, tuple[str, list[TrackedNode]]] = {}
        self.replaced: list[
            tuple[TrackedNode, Node]
        ] = []  # by a node that was there already
        # The old nodes whose place a new one has taken among the inputs of kept nodes.
        self.stands_for: defaultdict[Node, list[TrackedNode]] = defaultdict(list)
        self._old = old
        self._graphs = graphs
        self._claimed: set[TrackedNode] = set()

    def link(self) -> None:
        by_node = {known.node: known for known in self._old}
        strangers: dict[str, list[Node]] = {}
        for path, nodes in self._graphs.items():
            for node in nodes:
                if node in by_node:
                    self._keep(node, by_node[node], "identity")
                else:
                    strangers.setdefault(path, []).append(node)
        if strangers:
            self._by_metadata(strangers)
            self._keep_twins()
        self._by_edges()
        self._keep_twins()

    def _keep(self, node: Node, known: TrackedNode, how: str) -> None:
        self.kept[node] = (known, how)
        self._claimed.add(known)

    def _by_metadata(self, strangers: Mapping[str, list[Node]]) -> None:
        by_name: defaultdict[tuple[str, int | None], list[TrackedNode]] = defaultdict(
            list
        )
        by_mark: defaultdict[int | None, list[TrackedNode]] = defaultdict(list)
        by_place: dict[tuple[int, str], TrackedNode] = {}
        for known in self._old:
            mark = _mark(known.node)
            by_name[known.text.name, mark].append(known)
            by_mark[mark].append(known)
            by_place[id(known.node.graph), known.text.name] = known
        old_graphs = {graph for graph, _ in by_place}
        old_paths = {known.path for known in self._old}

        # Submodules come first, so that an op which moved into one is kept there. The node
        # outside that unpacks its result has the same metadata, and gets a boundary link.
        for path in sorted(strangers, reverse=True):
            retraced = id(strangers[path][0].graph) not in old_graphs
            if retraced and path in old_paths:
                self._keep_signature(path, strangers[path])
            for node in strangers[path]:
                if node in self.kept or node.op == "output":
                    continue
                mark = _mark(node)
                namesakes = by_name.get((node.name, mark), [])
                sharers = namesakes or (by_mark.get(mark, []) if mark else [])
                if node.op == "placeholder":
                    if path not in old_paths and len(sharers) == 1:
                        self.links[node] = ("boundary", sharers)
                elif retraced and self._keep_copy(node, namesakes):
                    pass
                elif node.op == "call_module":
                    pass  # its metadata is borrowed from a neighbour or from its results
                elif mark and len(sharers) == 1:
                    self.links[node] = (self._sharing(node, sharers[0]), sharers)
                elif (
                    retraced and not sharers and (found := _traced_from(node, by_place))
                ):
                    self.links[node] = ("from_node", [found])

    def _keep_signature(self, path: str, nodes: Sequence[Node]) -> None:
        old = [
            k
            for k in self._old
            if k.path == path and k.text.op in ("placeholder", "output")
        ]
        new = [node for node in nodes if node.op in ("placeholder", "output")]
        by_name = {known.text.name: known for known in old}
        same_names = all(node.name in by_name for node in new[:-1])
        for position, node in enumerate(new):
            if node.op == "output" and old:
                self._keep(node, old[-1], "position")
            elif len(old) == len(new) and not same_names:
                self._keep(node, old[position], "position")
            elif node.name in by_name:
                self._keep(node, by_name[node.name], "name")

    def _keep_copy(self, node: Node, namesakes: Iterable[TrackedNode]) -> bool:
        if self._unpacks_submodule(node):
            return False
        for known in namesakes:
            same = (known.text.op, known.target) == (node.op, node.target)
            if same and known not in self._claimed:
                self._keep(node, known, "copy")
                return True
        return False

    def _unpacks_submodule(self, node: Node) -> bool:
        first = node.args[0] if node.target is operator.getitem else None
        return (
            isinstance(first, Node)
            and first.op == "call_module"
            and first not in self.kept
        )

    def _sharing(self, node: Node, known: TrackedNode) -> str:
        if node.op == "get_attr" and known.text.op.startswith("call_"):
            return "folded"
        return "boundary" if self._unpacks_submodule(node) else "metadata"

    def _by_edges(self) -> None:
        """See which new nodes stand where old ones stood among the inputs of kept nodes."""
        by_id = {known.id: known for known in self._old}
        ids = {node: known.id for node, (known, _) in self.kept.items()}
        for node, (known, _) in self.kept.items():
            if node._args is known.args and node._kwargs is known.kwargs:
                continue
            if [
                ids.get(argument) for argument in node._input_nodes
            ] == known.text.inputs:
                continue
            for old_id, new in self._swaps(known.text.inputs, arguments(node)[1]):
                old = by_id.get(old_id)
                if old is None:
                    continue
                if new not in self.kept:
                    self.stands_for[new].append(old)
                elif old not in self._claimed:
                    self.replaced.append((old, new))
        stands_for = dict(self.stands_for)
        for node, (how, parents) in self.links.items():
            if how == "metadata" and node not in stands_for:
                stands_for[node] = parents

        unlinked = [
            node
            for nodes in self._graphs.values()
            for node in nodes
            if node not in self.kept and node not in self.links
        ]
        if not unlinked:
            return
        # Old nodes that are still used, or that a new node is linked to already, can't be
        # part of what an unlinked node replaced.
        accounted = self._alive().union(
            *(parents for _, parents in self.links.values())
        )
        for nodes in self._graphs.values():
            for node in nodes:
                if node in stands_for:
                    olds = list(dict.fromkeys(stands_for[node]))
                    self._link_cone(node, olds, by_id, accounted)

    def _swaps(self, old: Sequence[int], new: Sequence[Node]) -> list[tuple[int, Node]]:
        ids = [self.kept[node][0].id if node in self.kept else None for node in new]
        if len(old) == len(new):
            pairs = zip(old, ids, new, strict=True)
            return [(before, node) for before, now, node in pairs if before != now]
        gone = set(old).difference(ids)
        came = {node for node, now in zip(new, ids, strict=True) if now not in old}
        return [(gone.pop(), came.pop())] if len(gone) == len(came) == 1 else []

    def _alive(self) -> set[TrackedNode]:
        """Old nodes that still matter. A pass may leave dead code for a later clean-up."""
        live: set[Node] = set()
        for nodes in self._graphs.values():
            for node in reversed(nodes):
                if node.op in ("output", "placeholder") or not live.isdisjoint(
                    node.users
                ):
                    live.add(node)
        return {known for node, (known, _) in self.kept.items() if node in live}

    def _link_cone(
        self,
        top: Node,
        olds: list[TrackedNode],
        by_id: Mapping[int, TrackedNode],
        accounted: set[TrackedNode],
    ) -> None:
        """Link `top`, and the new nodes that only it explains, to what it replaced."""
        cone, seen, uses = [top], {top}, set()
        for node in cone:
            for argument in node.all_input_nodes:
                if argument in self.kept:
                    uses.add(self.kept[argument][0])
                elif argument not in seen and argument not in self.links:
                    seen.add(argument)
                    cone.append(argument)

        if any(node.op == "call_module" for node in cone):
            if top.op == "call_function" and len(olds) == 1:
                self.links.setdefault(top, ("boundary", olds))
            return
        if uses.issuperset(olds):
            link = ("inserted", olds)
        elif top.op == "get_attr" and all(
            old.text.op.startswith("call_") for old in olds
        ):
            link = ("folded", olds)
        else:
            # A chain of old nodes was replaced. Edges can't tell which of them a new node
            # came from, so all of them are its parents.
            region, inside = list(olds), set(olds)
            for known in region:
                for parent in filter(None, map(by_id.get, known.text.inputs)):
                    if parent not in accounted and parent not in inside:
                        inside.add(parent)
                        region.append(parent)
            accounted.update(region)
            link = ("replaced", region)
        for node in cone:
            self.links.setdefault(node, link)

    def _keep_twins(self) -> None:
        """A node that alone continues an earlier one, with the same op, is that node."""
        twins = {
            node: parents[0]
            for node, (how, parents) in self.links.items()
            if how not in ("boundary", "inserted")
            and len(parents) == 1
            and parents[0] not in self._claimed
            and (
                (parents[0].text.op, parents[0].target) == (node.op, node.target)
                or (parents[0].text.op, node.op)
                == ("placeholder", "get_attr")  # a weight
            )
        }
        counts = Counter(twins.values())
        for node, known in twins.items():
            if counts[known] == 1:
                self._keep(node, known, self.links.pop(node)[0])


def _traced_from(
    node: Node, by_place: Mapping[tuple[int, str], TrackedNode]
) -> TrackedNode | None:
    return next(filter(None, map(by_place.get, traced_from(node))), None)
