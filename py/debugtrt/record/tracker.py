"""Follow the graphs of one compile, and say what each stage adds to the recording."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from torch.fx import GraphModule, Node

from .._hook_api import GraphState
from .lineage import Known, Linker
from .rows import Describer, Table, arguments, as_ranges, own_origin

_VALUE, _MODULE, _SOURCE = 6, 7, 8  # places in a row


def _within(path: str, root: str) -> bool:
    return not root or path == root or path.startswith(f"{root}.")


def _parts(module: Any, path: str) -> Iterator[tuple[str, Any]]:
    """A graph, its children, and theirs if they are graphs: not all the weights' holders."""
    yield path, module
    if isinstance(module, GraphModule):
        for name, child in module._modules.items():
            yield from _parts(child, f"{path}.{name}".lstrip("."))


class Tracker:
    """Holds the latest nodes, and through them the weights: drop it when the compile ends."""

    def __init__(self) -> None:
        self._states: dict[str, GraphState] = {}
        self._known: dict[str, list[Known]] = {}
        self._ids = itertools.count()
        self._strings = Table()
        self._sources = Table()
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
        modules = dict(_parts(gm, root))
        states = {
            p: GraphState.of(m)
            for p, m in modules.items()
            if isinstance(m, GraphModule)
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
            self._known[path] = list(self._note(state, path, ids, linker, rows))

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
        state: GraphState,
        path: str,
        ids: dict[Node, int],
        linker: Linker,
        rows: list[list[Any]],
    ) -> Iterator[Known]:
        """What is known of each node now. Its row joins `rows` unless it is as it was."""
        text, describer, kept = self._strings, self._describer, linker.kept
        for node, value, (op, target, args, kwargs, name) in state.entries():
            before = kept[node][0] if node in kept else None
            if before is not None and value is not None and value is before.value:
                shown = before.row[_VALUE]
            else:
                shown = text[describer.value(node)]
            if (
                before is not None
                and before.node is node
                and args is before.args
                and kwargs is before.kwargs
                and target is before.target
                and name is before.name
                and op is before.op
                and shown == before.row[_VALUE]
            ):
                before.path, before.value = path, value
                yield before
                continue

            template, nodes = arguments(node) if args or kwargs else ("", [])
            try:
                inputs = [ids[argument] for argument in nodes]
            except KeyError:  # a pass that failed left an edge to an erased node
                template, inputs = "<dangling arguments>", []
            number = ids[node]
            row = [number, name, text[op], text[describer.target(target)]]
            row += (text[template], inputs, shown, *self._origin(node, before, linker))
            if before is None or row != before.row:
                rows.append(row)
            yield Known(
                number, node, path, name, op, target, args, kwargs, value, inputs, row
            )

    def _origin(self, node: Node, before: Known | None, linker: Linker) -> Any:
        """Module and source: as they were, or the node's own, or what its parents agree on."""
        if before is not None and before.op == node.op:
            return before.row[_MODULE:]
        module, source = own_origin(node)
        own = [self._strings[module], self._sources[source]]
        how, parents = linker.links.get(node, ("", []))
        if how == "inserted" or None not in own:  # it is neither neighbour's
            return own
        ops = [parent for parent in parents if parent.op != "get_attr"]
        return [
            _agreed(op.row[place] for op in ops) if found is None else found
            for place, found in zip((_MODULE, _SOURCE), own, strict=True)
        ]


def _agreed(values: Iterable[int | None]) -> int | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
