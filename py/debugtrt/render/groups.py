"""Fold a graph into nested groups by module, each small enough to read and to lay out.

A group is a run of consecutive nodes. So a module that is called twice gives two groups,
and the edges between groups form no cycle.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from ..format.nodes import RecordedNode

_WEIGHT_NAME = re.compile(r"^[pbc]_|_parameters_|_buffers_")
# With more inputs than this, each is drawn beside its user, like a weight.
_MAX_INPUTS = 12
_MAX_DEPTH = 24
_LONG_RUN = 10  # this many consecutive ops outside any submodule form a group
# A group that costs more than _LIMIT is cut into stretches of about _STRETCH.
_GROUP_COST, _STRETCH, _LIMIT = 4, 48, 72


class Box(NamedTuple):
    """A node, and the weights that it is the first to use."""

    node: RecordedNode
    weights: list[RecordedNode]
    place: tuple[str, ...]  # the module path that it is drawn in


class Group(NamedTuple):
    label: str
    items: list[Box | Group]
    # The first and last name, if the group is a stretch and not a module.
    ends: tuple[str, str] | None = None


def fold(nodes: list[RecordedNode], callers: Container[int]) -> Group:
    """Fold `nodes` into groups.

    `callers` are the nodes that stand for a graph, such as an engine.
    """
    weights = _weights(nodes, callers)
    beside: defaultdict[int, list[RecordedNode]] = defaultdict(list)
    for node in nodes:
        for number in node.inputs:
            if number in weights:
                beside[node.id].append(weights.pop(number))
    placed = {weight.id for found in beside.values() for weight in found}
    rest = [n for n in nodes if n.id not in placed and n.id not in weights]
    steps = [
        Box(node, beside[node.id], place)
        for node, place in zip(rest, _places(rest), strict=True)
    ]
    items = _items(steps, 0)
    unused: list[Box | Group] = [Box(node, [], ()) for node in weights.values()]
    if len(unused) > 1:
        unused = [Group("(unused)", _shorten(unused))]
    return Group("", [*items, *unused])


def members(item: Box | Group) -> Iterator[RecordedNode]:
    if isinstance(item, Box):
        yield from (*item.weights, item.node)
    else:
        for inner in item.items:
            yield from members(inner)


def _weights(
    nodes: list[RecordedNode], callers: Container[int]
) -> dict[int, RecordedNode]:
    inputs = {
        n.id for n in nodes if n.op == "placeholder" and not _WEIGHT_NAME.search(n.name)
    }
    on_top = inputs if len(inputs) <= _MAX_INPUTS else set()
    return {
        node.id: node
        for node in nodes
        if node.op in ("get_attr", "placeholder")
        and node.id not in on_top
        and node.id not in callers
    }


def _places(nodes: list[RecordedNode]) -> list[tuple[str, ...]]:
    """The module path that each node is drawn in.

    An op of unknown origin goes in the module that holds both its neighbours, so that it does
    not split that module's group.
    """

    def unknown(node: RecordedNode) -> bool:
        return node.op == "call_function" and not node.module and not node.source

    # A submodule's input carries the module of the node it stands for, but is not drawn there.
    modules = (None if node.op == "placeholder" else node.module for node in nodes)
    places = [tuple(name.split(".", _MAX_DEPTH)) if name else () for name in modules]
    start = 0
    for lost, run in groupby(nodes, unknown):
        end = start + len(list(run))
        if lost and start > 0 and end < len(nodes):
            shared = _shared([places[start - 1], places[end]])
            places[start:end] = [shared] * (end - start)
        start = end
    return places


def _shared(places: list[tuple[str, ...]]) -> tuple[str, ...]:
    levels = map(set, zip(*places, strict=False))
    return tuple(level.pop() for level in takewhile(lambda x: len(x) == 1, levels))


def _items(steps: list[Box], depth: int) -> list[Box | Group]:
    items: list[Box | Group] = []
    for name, found in groupby(steps, lambda step: step.place[depth : depth + 1]):
        run = list(found)
        if not name and _LONG_RUN <= len(run) <= len(steps) / 2:
            # Fold a long run, such as a transformer's mask, so that the layers stay in sight.
            items.append(_stretch(_shorten(list(run))))
            continue
        if not name or len(run) == 1:
            items += run
            continue
        shared = _shared([step.place for step in run])
        items.append(Group(".".join(shared), _items(run, len(shared))))
    return _shorten(items)


def _shorten(items: list[Box | Group]) -> list[Box | Group]:
    costs = [_GROUP_COST if isinstance(item, Group) else 1 for item in items]
    if sum(costs) <= _LIMIT:
        return items
    size = math.ceil(len(items) / math.ceil(sum(costs) / _STRETCH))
    parts = (items[start : start + size] for start in range(0, len(items), size))
    return _shorten([_stretch(p) if len(p) > 1 else p[0] for p in parts])


def _stretch(items: list[Box | Group]) -> Group:
    def name(item: Box | Group, end: int) -> str:
        if isinstance(item, Box):
            return item.node.name
        return item.ends[end] if item.ends else item.label

    # Name the stretch after its segments, which say more than the `getitem` nodes between them.
    calls = [i for i in items if isinstance(i, Group) or i.node.op == "call_module"]
    named = calls if len(calls) > 1 else items
    first, last = name(named[0], 0), name(named[-1], 1)
    parent = first.rpartition(".")[0]
    short = last.removeprefix(f"{parent}.") if parent else last
    return Group(f"{first} … {short}", items, (first, last))
