"""Find the same thing in two recordings, though names and line numbers have shifted."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from .graphs import CompiledGraph, is_op

T = TypeVar("T")


@dataclass(frozen=True)
class Paired(Generic[T]):
    pairs: list[tuple[T, T]]
    removed: list[T]  # only in the first
    added: list[T]  # only in the second


def pair_up(
    before: Sequence[T], after: Sequence[T], *keys: Callable[[T], Hashable]
) -> Paired[T]:
    """Pair the items with equal keys, in order. Each later key pairs what is left over."""
    pairs = []
    old, new = list(before), list(after)
    for key in keys:
        if not old or not new:
            break
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for place, item in enumerate(old):
            waiting[key(item)].append(place)
        taken, left = set(), []
        for item in new:
            if same := waiting.get(key(item)):
                taken.add(place := same.popleft())
                pairs.append((old[place], item))
            else:
                left.append(item)
        old, new = [x for place, x in enumerate(old) if place not in taken], left
    return Paired(pairs, old, new)


def pair_graphs(
    before: list[CompiledGraph], after: list[CompiledGraph]
) -> Paired[CompiledGraph]:
    """Pair graphs by the ops in their input graphs or, failing that, by their functions."""
    if len(before) == len(after) == 1:
        return Paired([(before[0], after[0])], [], [])
    ops = {id(graph): _input_ops(graph) for graph in (*before, *after)}

    def lines(graph: CompiledGraph) -> list[tuple[str | None, str | None]]:
        return [(module, code) for _, _, module, code in ops[id(graph)]]

    def function(graph: CompiledGraph) -> Hashable:
        # Use the bare name: line numbers shift, and older recordings lack the class's name.
        name = str(graph.heading["function"]).rpartition(".")[2]
        return graph.rank, name

    found = pair_up(
        before,
        after,
        lambda graph: (graph.rank, ops[id(graph)]),
        lambda graph: (graph.rank, frozenset(lines(graph))),
        lambda graph: (function(graph), *lines(graph)[:1]),
        lambda graph: (function(graph), *lines(graph)[-1:]),
        function,
    )
    found.pairs.sort(key=lambda pair: pair[1].compile.number)
    return found


def _input_ops(
    graph: CompiledGraph,
) -> tuple[tuple[str, str | None, str | None, str | None], ...]:
    nodes = graph.compile.nodes(graph.lowering[0]) if graph.lowering else ()
    return tuple(
        (node.target, node.value, node.module, node.source and node.source.text)
        for node in filter(is_op, nodes)
    )
