"""Follow the graphs of one compile, and say what each stage adds to the recording."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from torch.fx import GraphModule, Node

from ..core.graph_state import GraphState
from .lineage import Known, Linker
from .rows import Describer, Table, arguments, as_ranges, own_origin

_MODULE, _SOURCE = 7, 8  # places in a row


def _within(path: str, root: str) -> bool:
    return not root or path == root or path.startswith(f"{root}.")


class Tracker:
    """Holds the latest nodes, and through them the weights: drop it when the compile ends."""

    def __init__(self) -> None:
        self._states: dict[str, GraphState] = {}
        self._known: dict[str, list[Known]] = {}
        self._ids = itertools.count()
        self._strings: Table[str] = Table()
        self._sources: Table[tuple[str, int, str]] = Table()
        self._describer = Describer()

    def ids_by_name(self, root: str) -> dict[str, int]:
        """Node ids under the names that `GraphHookInfo.layers` uses for graph `root`."""
        return {
            f"{path[len(root) :].lstrip('.')}/{known.name}".lstrip("/"): known.id
            for path, nodes in self._known.items()
            if _within(path, root)
            for known in nodes
        }

    def update(self, gm: GraphModule, root: str) -> dict[str, Any]:
        """The fields of a stage record for `gm` and the graphs inside it; {} if none changed."""
        modules = dict(gm.named_modules(prefix=root))
        states = {
            p: GraphState(m) for p, m in modules.items() if isinstance(m, GraphModule)
        }
        # A submodule that has become an engine stays in the recording as it last was.
        engines = [p for p in self._known if p in modules and p not in states]
        paths = [
            path
            for path in self._known
            if _within(path, root) and not any(_within(path, e) for e in engines)
        ]
        same = {
            p for p in paths if p in states and self._states[p].is_identical(states[p])
        }
        stale = [path for path in paths if path not in same]
        fresh = {path: state for path, state in states.items() if path not in same}
        if not stale and not fresh:
            return {}

        old = [known for path in stale for known in self._known.pop(path)]
        for path in stale:
            del self._states[path]
        self._states.update(fresh)
        linker = Linker(old, {path: state.nodes for path, state in fresh.items()})
        linker.link()

        ids: dict[Node, int] = {}
        kept: defaultdict[str, list[int]] = defaultdict(list)
        for state in fresh.values():
            for node in state.nodes:
                if node in linker.kept:
                    known, how = linker.kept[node]
                    ids[node] = known.id
                    kept[how].append(known.id)
                else:
                    ids[node] = next(self._ids)
        rows: list[list[Any]] = []
        for path, state in fresh.items():
            self._known[path] = [
                self._note(n, path, ids, linker, rows) for n in state.nodes
            ]

        graphs: dict[str, list[int] | None] = dict.fromkeys(stale)
        graphs.update(
            {p: as_ranges([ids[n] for n in s.nodes]) for p, s in fresh.items()}
        )
        return {
            "strings": self._strings.take_new(),
            "sources": self._sources.take_new(),
            "nodes": rows,
            "kept": {how: as_ranges(sorted(found)) for how, found in kept.items()},
            "links": [
                [ids[node], how, [parent.id for parent in parents]]
                for node, (how, parents) in linker.links.items()
            ],
            "replaced": sorted(
                {(known.id, ids[node]) for known, node in linker.replaced}
            ),
            "graphs": graphs,
        }

    def _note(
        self,
        node: Node,
        path: str,
        ids: dict[Node, int],
        linker: Linker,
        rows: list[list[Any]],
    ) -> Known:
        """What is known of `node` now. Its row joins `rows` unless it is as it was."""
        before = linker.kept[node][0] if node in linker.kept else None
        raw = (node._args, node._kwargs, node.meta.get("val"))
        same_value = (
            before is not None and raw[2] is not None and raw[2] is before.raw[2]
        )
        if (
            before is not None
            and same_value
            and before.node is node
            and raw[0] is before.raw[0]
            and raw[1] is before.raw[1]
            and (before.name, before.op) == (node.name, node.op)
            and before.target is node.target
        ):
            before.path = path
            return before

        text = self._strings
        template, nodes = arguments(node)
        inputs = [ids[argument] for argument in nodes if argument in ids]
        if len(inputs) != len(nodes):  # a failed pass left an edge to an erased node
            template, inputs = "<dangling arguments>", []
        module, source = own_origin(node)
        row = [
            ids[node],
            node.name,
            text(node.op),
            text(self._describer.target(node)),
            text(template),
            inputs,
            before.row[6]
            if before and same_value
            else text(self._describer.value(node)),
            text(module),
            self._sources(source),
        ]
        how, parents = (
            ("kept", [before]) if before else linker.links.get(node, ("", []))
        )
        if how != "inserted":  # that belongs to neither of its neighbours
            for place in (_MODULE, _SOURCE):
                if row[place] is None:
                    row[place] = _agreed(
                        p.row[place] for p in parents if p.op != "get_attr" or before
                    )
        if before is None or row != before.row:
            rows.append(row)
        return Known(
            ids[node], node, path, node.name, node.op, node.target, raw, inputs, row
        )


def _agreed(values: Iterable[int | None]) -> int | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
