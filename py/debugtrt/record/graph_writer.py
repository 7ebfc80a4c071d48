"""Turn what each stage did to the graphs into the fields of its record."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from torch.fx import GraphModule, Node

from ..format.from_core import SLOT, branch_key
from ..format.python_values import without_python_values
from ..format.records import as_ranges
from ..graphs.hook_api import Changes, NodeMatcher, TrackedNode, nested_graphs, origin
from .arguments import public_arguments


class _InternTable(dict[Any, Any]):
    """Numbers its keys in order of first use, and hands over those not yet written."""

    def __init__(self) -> None:
        super().__init__({None: None})
        self._new: list[Any] = []

    def __missing__(self, key: Any) -> int:
        self._new.append(key)
        number = self[key] = len(self) - 1
        return number

    def take_new(self) -> list[Any]:
        new, self._new = self._new, []
        return new


# Indices into the tables of strings, sources and stacks, for a node's module, line and call stack.
# None is unknown. It is a plain tuple, because the garbage collector stops tracking those.
_Origin = tuple[int | None, ...]
_UNKNOWN: _Origin = (None, None, None)
_HIDDEN = re.compile(r"<(?:int|float|str of [\d+]+)(?=>)")


class GraphWriter:
    """Writes each node once, and again only when it changes.

    ::

        update(gm, root)
        ├── NodeMatcher.update()    ids and lineage
        ├── _origin_of()            the module and line of each new node
        └── _rows()

    It holds the latest nodes, and through them the weights: drop it when the compile ends.
    """

    def __init__(self, hides_values: bool) -> None:
        """With `hides_values`, the numbers and strings in the graphs may be the model's inputs."""
        self._hides_values = hides_values
        self._matcher = NodeMatcher()
        self._strings = _InternTable()
        self._sources = _InternTable()
        self._stacks = _InternTable()
        self.pass_of: dict[int, str] = {}  # by node id, for the nodes that passes made
        self._origins: dict[int, _Origin] = {}
        self._public: dict[tuple[str, str], str] = {}  # by op and arguments
        # How often each node's hidden arguments were edited, by node id.
        self._edits: Counter[int] = Counter()
        self._stack_places: dict[int, tuple[object, _Origin]] = {}

    def ids_by_name(self, gm: GraphModule, root: str) -> dict[str, int]:
        """Node ids under the names that `GraphHookInfo.layers` uses for `gm`, at `root`."""
        return {
            branch_key(path[len(root) :].lstrip("."), node.text.name): node.id
            for path, _ in nested_graphs(gm, root)
            for node in self._matcher.graphs.get(path, ())
        }

    def update(self, gm: GraphModule, root: str, by_pass: str | None) -> dict[str, Any]:
        """The fields of a stage record for `gm` and the graphs inside it; {} if none changed."""
        changes = self._matcher.update(gm, root)
        if not changes.graphs:
            return {}
        if by_pass is not None:
            self.pass_of.update(dict.fromkeys(_ids(changes.added), by_pass))
        # A weight that was a placeholder and is now an attribute has gained a module.
        recast = [now for was, now in changes.rewritten if was.text.op != now.text.op]
        self._origins.update(
            {n.id: self._origin_of(n, changes) for n in (*changes.added, *recast)}
        )
        self._edits.update(
            now.id
            for was, now in changes.rewritten
            if was.text.args != now.text.args and self._is_hidden_edit(was, now)
        )
        written = [*(now for _, now in changes.rewritten), *changes.added]
        rows = self._rows(written)
        stacks = [
            [self._sources[x] for x in stack] for stack in self._stacks.take_new()
        ]
        return {
            "stacks": stacks,
            "strings": self._strings.take_new(),
            "sources": self._sources.take_new(),
            "nodes": rows,
            "kept": {how: as_ranges(sorted(ids)) for how, ids in changes.kept.items()},
            "links": [  # the fields of a `LinkRow`
                (number, how, _ids(parents))
                for number, (how, parents) in changes.links.items()
            ],
            "replaced": changes.replaced,
            "graphs": {
                path: None if nodes is None else as_ranges(_ids(nodes))
                for path, nodes in changes.graphs.items()
            },
        }

    def _rows(self, nodes: Iterable[TrackedNode]) -> list[tuple[Any, ...]]:
        """The fields of a `NodeRow` for each. Plain tuples are far quicker to make."""
        place, origins, rows = self._strings, self._origins, []
        for node in nodes:
            name, op, target, args, inputs, value = node.text
            public = self._public_arguments(node)
            if node.id in self._edits:  # so that `diff` sees the edit
                public = _HIDDEN.sub(rf"\g<0> #{self._edits[node.id] + 1}", public)
            if self._hides_values or op in ("placeholder", "output"):
                args, value = public, value and without_python_values(value)
            call = node.id, name, place[op], place[target], place[args], inputs
            rows.append((*call, place[value], *origins[node.id], place[public]))
        return rows

    def _public_arguments(self, node: TrackedNode) -> str:
        text = node.text
        key = text.target, text.args
        public = self._public.get(key)
        # Only `getitem` can have the same text with two meanings.
        if public is None or text.target == "_operator.getitem":
            public = public_arguments(node.node)
            if public.count(SLOT) != len(text.inputs):  # a failed pass left it dangling
                public = text.args
            self._public[key] = public
        return public

    def _is_hidden_edit(self, was: TrackedNode, now: TrackedNode) -> bool:
        before = self._public.get((was.text.target, was.text.args))
        return before == self._public_arguments(now)

    def _origin_of(self, node: TrackedNode, changes: Changes) -> _Origin:
        """The node's own origin. A missing part comes from its parents, if they agree on it."""
        module, stack = _own_origin(node.node)
        own = _UNKNOWN
        if stack or module is not None:
            own = self._strings[module], *self._places_of(stack)
        link = changes.links.get(node.id) if None in own else None
        # An inserted node is linked to its neighbour, but was not written on that line.
        if link is None or link[0] == "inserted":
            return own
        theirs = [self._origins[p.id] for p in link[1] if p.text.op != "get_attr"]
        if own is _UNKNOWN and len(theirs) == 1:
            return theirs[0]
        agreed = map(_agreed, zip(*theirs or [_UNKNOWN], strict=True))
        return tuple(b if a is None else a for a, b in zip(own, agreed, strict=True))

    def _places_of(self, stack: tuple[object, ...]) -> _Origin:
        """The indices of the stack's innermost line and of the stack itself.

        They are cached by identity, since the nodes of one line share the same tuple.
        """
        known = self._stack_places.get(id(stack))
        if known is None:
            source = self._sources[stack[-1] if stack else None]
            places = source, self._stacks[stack or None]
            # Holding the stack keeps its id from being used again.
            known = self._stack_places[id(stack)] = stack, places
        return known[1]


def _ids(nodes: Iterable[TrackedNode]) -> list[int]:
    return [node.id for node in nodes]


def _own_origin(node: Node) -> tuple[str | None, tuple[object, ...]]:
    """(module, call stack) from the node's metadata, where that is really its own."""
    if node.op in ("call_function", "call_method"):
        return origin.module_path(node), origin.stack_of(node)
    if node.op == "get_attr" and "." in str(node.target):
        return str(node.target).rpartition(".")[0], ()
    # Tracers give placeholders, guards and outputs the metadata of a neighbour.
    return None, ()


def _agreed(values: Iterable[int | None]) -> int | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
