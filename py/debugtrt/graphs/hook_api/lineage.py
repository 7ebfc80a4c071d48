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
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import filterfalse
from typing import Any

from torch.fx import Node

from ...format.node_versions import NodeText
from .node_text import arguments
from .replayed_views import traced_from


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
_SIGNATURE = ("placeholder", "output")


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


class _OldNodes:
    """Ways to look up the earlier nodes. Each is built when it is first needed."""

    def __init__(self, nodes: Sequence[TrackedNode]) -> None:
        self._nodes = nodes
        self.graphs = {known.node.graph for known in nodes}

    @cached_property
    def signatures(self) -> dict[str, list[TrackedNode]]:
        """The placeholders and the output, by the path of their graph."""
        found = defaultdict(list)
        for known in self._nodes:
            if known.text.op in _SIGNATURE:
                found[known.path].append(known)
        return found

    @cached_property
    def by_mark(self) -> dict[int | None, list[TrackedNode]]:
        found = defaultdict(list)
        for known in self._nodes:
            found[_mark(known.node)].append(known)
        return found

    @cached_property
    def _by_name(self) -> dict[tuple[str, int | None], list[TrackedNode]]:
        found = defaultdict(list)
        for mark, sharers in self.by_mark.items():
            for known in sharers if len(sharers) > 1 else ():
                found[known.text.name, mark].append(known)
        return found

    @cached_property
    def _by_place(self) -> dict[tuple[int, str], TrackedNode]:
        return {(id(k.node.graph), k.text.name): k for k in self._nodes}

    def namesakes(self, name: str, mark: int | None) -> list[TrackedNode]:
        """The earlier nodes with this name and this mark."""
        sharers = self.by_mark.get(mark, [])
        if len(sharers) > 1:
            return self._by_name.get((name, mark), [])
        return sharers if sharers and sharers[0].text.name == name else []

    def traced_to(self, node: Node) -> TrackedNode | None:
        return next(filter(None, map(self._by_place.get, traced_from(node))), None)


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
        self.kept: dict[Node, TrackedNode] = {}
        self.evidence: dict[Node, str] = {}  # why each is kept, unless by identity
        self.links: dict[Node, tuple[str, list[TrackedNode]]] = {}
        # (old node, the node that replaced it), where the replacement was already in the graph.
        self.replaced: list[tuple[TrackedNode, Node]] = []
        # The old nodes whose place a new one has taken among the inputs of kept nodes.
        self.stands_for: defaultdict[Node, list[TrackedNode]] = defaultdict(list)
        self._old = old
        self._graphs = graphs
        self.claimed: set[TrackedNode] = set()

    def link(self) -> None:
        by_node = {known.node: known for known in self._old}
        strangers: dict[str, list[Node]] = {}
        for path, nodes in self._graphs.items():
            self.kept.update({node: by_node[node] for node in nodes if node in by_node})
            if new := list(filterfalse(by_node.__contains__, nodes)):
                strangers[path] = new
        self.claimed.update(self.kept.values())
        if strangers:
            self._by_metadata(strangers)
            self._keep_twins()
        self._by_edges()
        self._keep_twins()

    def _keep(self, node: Node, known: TrackedNode, how: str) -> None:
        self.kept[node], self.evidence[node] = known, how
        self.claimed.add(known)

    def _by_metadata(self, strangers: Mapping[str, list[Node]]) -> None:
        old = _OldNodes(self._old)
        # Submodules come first, so that an op which moved into one is kept there. The node
        # outside that unpacks its result has the same metadata, and gets a boundary link.
        for path in sorted(strangers, reverse=True):
            retraced = strangers[path][0].graph not in old.graphs
            if retraced and path in old.signatures:
                self._keep_signature(old.signatures[path], strangers[path])
            for node in strangers[path]:
                mark = _mark(node)
                if node in self.kept or node.op == "output" or not (mark or retraced):
                    continue
                namesakes = old.namesakes(node.name, mark)
                sharers = namesakes or (old.by_mark.get(mark, []) if mark else [])
                if node.op == "placeholder":
                    if path not in old.signatures and len(sharers) == 1:
                        self.links[node] = ("boundary", sharers)
                elif retraced and namesakes and self._keep_copy(node, namesakes):
                    pass
                elif node.op == "call_module":
                    pass  # its metadata is borrowed from a neighbour or from its results
                elif mark and len(sharers) == 1:
                    self.links[node] = (self._sharing(node, sharers[0]), sharers)
                elif retraced and not sharers and (found := old.traced_to(node)):
                    self.links[node] = ("from_node", [found])

    def _keep_signature(self, old: Sequence[TrackedNode], nodes: list[Node]) -> None:
        new = [node for node in nodes if node.op in _SIGNATURE]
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
            if same and known not in self.claimed:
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
        id_of = {node: known.id for node, known in self.kept.items()}.get
        for node, known in self.kept.items():
            if node._args is known.args and node._kwargs is known.kwargs:
                continue
            if tuple(map(id_of, node._input_nodes)) == known.text.inputs:
                continue
            inputs = arguments(node)[1]
            for old_id, new in _swaps(known.text.inputs, inputs, id_of):
                old = by_id.get(old_id)
                if old is None:
                    continue
                if new not in self.kept:
                    self.stands_for[new].append(old)
                elif old not in self.claimed:
                    self.replaced.append((old, new))
        stands_for = dict(self.stands_for)
        for node, (how, parents) in self.links.items():
            if how == "metadata" and node not in stands_for:
                stands_for[node] = parents

        if sum(map(len, self._graphs.values())) == len(self.kept) + len(self.links):
            return
        linked = [parents for _, parents in self.links.values()]
        # Old nodes that are still used, or that a new node is linked to already, can't be
        # part of what an unlinked node replaced.
        accounted = cache(lambda: self._alive().union(*linked))
        for nodes in self._graphs.values():
            for node in filter(stands_for.__contains__, nodes):
                if self.links.get(node, ("",))[0] != "boundary":
                    olds = list(dict.fromkeys(stands_for[node]))
                    self._link_cone(node, olds, by_id, accounted)

    def _alive(self) -> set[TrackedNode]:
        """Old nodes that still matter. A pass may leave dead code for a later clean-up."""
        live: set[Node] = set()
        for nodes in self._graphs.values():
            for node in reversed(nodes):
                if not live.isdisjoint(node.users) or node.op in _SIGNATURE:
                    live.add(node)
        return {known for node, known in self.kept.items() if node in live}

    def _link_cone(
        self,
        top: Node,
        olds: list[TrackedNode],
        by_id: Mapping[int, TrackedNode],
        accounted: Callable[[], set[TrackedNode]],
    ) -> None:
        """Link `top`, and the unlinked new nodes that feed it, to the nodes that it replaced."""
        cone, seen, uses = [top], {top}, set()
        for node in cone:
            if node.op == "call_module":
                if top.op == "call_function" and len(olds) == 1:
                    self.links.setdefault(top, ("boundary", olds))
                return
            for argument in node.all_input_nodes:
                if argument in self.kept:
                    uses.add(self.kept[argument])
                elif argument not in seen and argument not in self.links:
                    seen.add(argument)
                    cone.append(argument)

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
                    if parent not in accounted() and parent not in inside:
                        inside.add(parent)
                        region.append(parent)
            accounted().update(region)
            link = ("replaced", region)
        for node in cone:
            self.links.setdefault(node, link)

    def _keep_twins(self) -> None:
        """Treat a new node as an earlier node if it is its only heir and has the same op."""
        twins = {
            node: parents[0]
            for node, (how, parents) in self.links.items()
            if how not in ("boundary", "inserted")
            and len(parents) == 1
            and parents[0] not in self.claimed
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


def _swaps(
    old: Sequence[int], new: Sequence[Node], id_of: Callable[[Node], int | None]
) -> list[tuple[int, Node]]:
    """(id of an old input, the node that is now in its place)"""
    ids = list(map(id_of, new))
    if len(old) == len(new):
        pairs = zip(old, ids, new, strict=True)
        return [(before, node) for before, now, node in pairs if before != now]
    gone, had = set(old).difference(ids), set(old)
    came = {node for node, now in zip(new, ids, strict=True) if now not in had}
    return [(gone.pop(), came.pop())] if len(gone) == len(came) == 1 else []
