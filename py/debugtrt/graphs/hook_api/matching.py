"""Follow the nodes of a compile from stage to stage."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import is_

from torch.fx import GraphModule, Node

from ...core.converted import nested_graphs
from ...core.graph_state import GraphState, GraphWatcher
from ...core.scope import ScopedVar
from ...format.node_versions import NodeText, differences
from .lineage import Linker, TrackedNode
from .node_text import arguments, value_text
from .origin import op_name

# Inside a hook: the compile's watcher, which has just looked at the graph.
WATCHER: ScopedVar[GraphWatcher | None] = ScopedVar(None, seen_by_hooks=True)


@dataclass
class Changes:
    """What a stage did to the graphs. Numbers are node ids; see lineage.py for evidence."""

    # The nodes of each graph that it touched, by path; None if the graph is gone.
    graphs: dict[str, list[TrackedNode] | None] = field(default_factory=dict)
    added: list[TrackedNode] = field(default_factory=list)
    removed: list[TrackedNode] = field(default_factory=list)
    # (before, after) for each node whose text changed, if only by a rename.
    rewritten: list[tuple[TrackedNode, TrackedNode]] = field(default_factory=list)
    kept: dict[str, list[int]] = field(default_factory=dict)  # by evidence
    links: dict[int, tuple[str, list[TrackedNode]]] = field(default_factory=dict)
    # (removed node, the older node that took over its users)
    replaced: list[tuple[int, int]] = field(default_factory=list)
    # Maps a new node to the old node whose place it has taken among the inputs of other nodes.
    stands_for: dict[int, int] = field(default_factory=dict)
    across_boundaries: Callable[[int], int] = int

    @cached_property
    def edited(self) -> list[TrackedNode]:
        """The nodes in `rewritten` that really differ."""
        return [
            after
            for before, after in self.rewritten
            if differences(before.text, after.text, self.across_boundaries)
        ]


_NO_CHANGES = Changes()  # most stages give this, and callers only read it


class NodeMatcher:
    """Gives each node an id that it keeps through copies, renames, edits and moves.

    Call `update` with the graph of each stage::

        update(gm, root)
        ├── _compare()      which graphs are not as they were
        ├── Linker.link()   which of their nodes are old ones, and what the others are from
        └── _track()        each node's id and text now

    It holds the latest nodes, and through them the weights: drop it when the compile ends.
    """

    def __init__(self) -> None:
        self.graphs: dict[str, list[TrackedNode]] = {}  # by path, as they last were
        self._states: dict[str, GraphState] = {}
        # The same paths, grouped by their first part, so that a submodule's paths are quick to
        # find.
        self._by_child: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._ids = itertools.count()
        self._boundaries: dict[int, int] = {}

    def update(self, gm: GraphModule, root: str = "") -> Changes:
        """Look at `gm`, whose path is `root`, and at the graphs inside it."""
        stale, fresh = self._compare(gm, root)
        if not stale and not fresh:
            return _NO_CHANGES
        changes = Changes(
            dict.fromkeys(stale), across_boundaries=self._across_boundaries
        )

        old = [node for path in stale for node in self.graphs.pop(path)]
        for path in stale:
            del self._states[path], self._by_child[_child(path)][path]
        for path in fresh:
            self._by_child[_child(path)][path] = None
        self._states.update(fresh)
        linker = Linker(old, {path: state.nodes for path, state in fresh.items()})
        linker.link()

        ids: dict[Node, int] = {}
        kept: defaultdict[str, list[int]] = defaultdict(list)
        for state in fresh.values():
            for node in state.nodes:
                if known := linker.kept.get(node):
                    ids[node] = known.id
                    kept[linker.evidence.get(node, "identity")].append(known.id)
                else:
                    ids[node] = next(self._ids)
        changes.kept = dict(kept)
        self._note_links(linker, ids, changes)
        for path, state in fresh.items():
            tracked = self._track(state, path, ids, linker, changes)
            changes.graphs[path] = self.graphs[path] = tracked
        changes.removed = list(itertools.filterfalse(linker.claimed.__contains__, old))
        return changes

    def _compare(
        self, gm: GraphModule, root: str
    ) -> tuple[list[str], dict[str, GraphState]]:
        """The paths whose tracked nodes are out of date, and the graphs to track anew."""
        known = self._states
        graphs = dict(nested_graphs(gm, root)) if gm._modules else {root: gm}
        fresh = {}
        for path, graph in graphs.items():
            state = _state_of(graph, known.get(path))
            if state is not known.get(path):
                fresh[path] = state
        # A submodule that has become an engine stays tracked as it last was.
        stale = [
            path
            for path in (self._by_child[_child(root)] if root else self.graphs)
            if path in fresh
            or (
                path not in graphs
                and is_within(path, root)
                and not _in_engine(path, graphs)
            )
        ]
        return stale, fresh

    def _note_links(
        self, linker: Linker, ids: Mapping[Node, int], changes: Changes
    ) -> None:
        changes.links = {ids[node]: link for node, link in linker.links.items()}
        changes.replaced = sorted({(old.id, ids[new]) for old, new in linker.replaced})
        for node, olds in linker.stands_for.items():
            if olds.count(olds[0]) == len(olds):
                changes.stands_for[ids[node]] = olds[0].id
        for number, (how, parents) in changes.links.items():
            if how == "boundary":
                self._boundaries[number] = self._across_boundaries(parents[0].id)

    def _across_boundaries(self, number: int) -> int:
        return self._boundaries.get(number, number)

    def _track(
        self,
        state: GraphState,
        path: str,
        ids: Mapping[Node, int],
        linker: Linker,
        changes: Changes,
    ) -> list[TrackedNode]:
        kept, id_of = linker.kept, ids.__getitem__
        tracked = []
        for node, op, target, args, kwargs, name, value in state.rows():
            before = kept.get(node)
            if before is not None and value is not None and value is before.value:
                shown = before.text.value
            else:
                shown = value_text(node)
            if (
                before is not None
                and before.node is node
                and args is before.args
                and kwargs is before.kwargs
                and target is before.target
                and name == before.text.name
                and op == before.text.op
                and shown == before.text.value
            ):
                before.path, before.value = path, value
                tracked.append(before)
                continue

            template, nodes = arguments(node) if args or kwargs else ("", ())
            try:
                inputs = tuple(map(id_of, nodes))
            except KeyError:  # a pass that failed left an edge to an erased node
                template, inputs = "<dangling arguments>", ()
            fields = name, op, op_name(target), template, inputs, shown
            same = before is not None and fields == before.text
            text = before.text if before and same else NodeText._make(fields)
            now = TrackedNode(ids[node], node, path, text, target, args, kwargs, value)
            if before is None:
                changes.added.append(now)
            elif not same:
                changes.rewritten.append((before, now))
            tracked.append(now)
        return tracked


def _state_of(gm: GraphModule, earlier: GraphState | None) -> GraphState:
    """The state of `gm`, which is `earlier` itself if nothing differs."""
    watcher = WATCHER.get()
    if watcher is None or watcher.gm is not gm or watcher.state is None:
        return earlier if earlier and earlier.holds_for(gm) else GraphState(gm)
    now = watcher.state
    if earlier is None or earlier is now or len(earlier.nodes) != len(now.nodes):
        return now
    return earlier if all(map(is_, earlier.fields, now.fields)) else now


def is_within(path: str, root: str) -> bool:
    return not root or path == root or path.startswith(f"{root}.")


def _child(path: str) -> str:
    return path.partition(".")[0]


def _in_engine(path: str, graphs: Mapping[str, GraphModule]) -> bool:
    """Whether the module at `path`, or one around it, still exists but is no longer a graph."""
    while path and path not in graphs:
        path, _, name = path.rpartition(".")
        if path in graphs:
            return name in graphs[path]._modules
    return False
