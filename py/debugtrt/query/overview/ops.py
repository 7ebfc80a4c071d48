"""The ops in which two lowered graphs differ, each with the stage that is the cause."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from ...format.nodes import RecordedNode, node_key
from ..model import Compile, RecordedStage
from ..trace import short_op
from .graphs import Item, place_of
from .lowering import Parting, last_stages
from .pairing import Paired, pair_up
from .wiring import StageGraphs, rewired
from .wording import module_family


def changed_ops(before: Compile, after: Compile, parting: Parting) -> list[Item]:
    """The ops that differ, each with a `change` ("removed", "added" or "edited") and a `step`."""
    first, ends = parting.first, last_stages(parting.steps)
    if first is None or ends.before is None or ends.after is None:
        return []
    old, new = StageGraphs(before, ends.before), StageGraphs(after, ends.after)
    found = _pair(old, new)
    edited = [(a, b) for a, b in found.pairs if _in_any_module(a) != _in_any_module(b)]
    changes = []
    for was, now in (
        *((node, None) for node in found.removed),
        *((None, node) for node in found.added),
        *edited,
    ):
        steps = (
            was and parting.cause(before, 0, was),
            now and parting.cause(after, 1, now),
        )
        step = min((n for n in steps if n is not None), default=first)
        changes.append(_item(old, was, new, now, step))

    # The input graphs show best what the user rewired: their weights still have names.
    start, wires = parting.steps[0], []
    if first == 0 and start.before and start.after:
        a, b = StageGraphs(before, start.before), StageGraphs(after, start.after)
        wires = [_item(a, x, b, y, 0) for x, y in rewired(_pair(a, b), a, b)]
    if not wires and not changes and not old.computes_the_same(new):
        wires = [_item(old, x, new, y, first) for x, y in rewired(found, old, new)]
    return changes + wires


def _item(
    old: StageGraphs,
    was: RecordedNode | None,
    new: StageGraphs,
    now: RecordedNode | None,
    step: int,
) -> Item:
    node = now or was
    assert node is not None
    return {
        "change": "edited" if was and now else "added" if now else "removed",
        "op": short_op(node),
        **place_of(node),
        "before": was and _text(old, was),
        "after": now and _text(new, now),
        "ids": {"before": was and was.id, "after": now and now.id},
        "step": step,
    }


def _text(graphs: StageGraphs, node: RecordedNode) -> str:
    call = graphs.compile.call(node, graphs.stage.index)
    return f"{call}: {node.value}" if node.value else call


def pair_ops(
    before: Compile, was: RecordedStage, after: Compile, now: RecordedStage
) -> Paired[RecordedNode]:
    """Pair the ops after stage `was` of one compile with the ops after `now` of the other."""
    return _pair(StageGraphs(before, was), StageGraphs(after, now))


def _pair(old: StageGraphs, new: StageGraphs) -> Paired[RecordedNode]:
    # Keyed by `id(node)`, since the node ids of the two compiles overlap.
    branches = {
        id(node): side.branches[node.id]
        for side in (old, new)
        for node in (side.ops if side.branches else ())
        if node.id in side.branches
    }

    def in_its_branch(
        key: Callable[[RecordedNode], Hashable],
    ) -> Callable[..., Hashable]:
        return (lambda node: (branches.get(id(node)), key(node))) if branches else key

    keys: list[Callable[[RecordedNode], Hashable]] = [
        lambda node: (node_key(node), _code(node)),
        node_key,
        # Inserting a layer into a Sequential renumbers the layers after it.
        lambda node: (_in_any_module(node), module_family(node.module), _code(node)),
        lambda node: (node.target, node.module, _code(node)),
        lambda node: (node.target, node.module, node.value),
    ]
    return pair_up(old.ops, new.ops, *map(in_its_branch, keys))


def _in_any_module(node: RecordedNode) -> Hashable:
    op, _, arguments, value = node_key(node)
    return op, arguments, value


def _code(node: RecordedNode) -> str | None:
    return node.source and node.source.text
