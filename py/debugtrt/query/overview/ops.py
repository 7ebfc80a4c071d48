"""The ops in which two lowered graphs differ, each with the stage that is the cause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from ...format.nodes import RecordedNode, node_key
from ..model import Compile, RecordedStage
from ..trace import short_op
from .graphs import Item, is_op, place_of
from .lowering import Parting, last_stages, leaf_of
from .pairing import Paired, pair_up


def changed_ops(before: Compile, after: Compile, parting: Parting) -> list[Item]:
    """Each has a `change`: "removed", "added" or "edited"."""
    ends = last_stages(parting.steps)
    if parting.first is None or ends.before is None or ends.after is None:
        return []
    old, new = _Side(before, ends.before), _Side(after, ends.after)
    found = _pair(old, new)

    def item(change: str, was: RecordedNode | None, now: RecordedNode | None) -> Item:
        nodes = [node for node in (was, now) if node]
        steps = [
            was and parting.cause(before, 0, was),
            now and parting.cause(after, 1, now),
        ]
        step = min((n for n in steps if n is not None), default=parting.first)
        return {
            "change": change,
            "op": short_op(nodes[-1]),
            **place_of(nodes[-1]),
            "before": was and old.text(was),
            "after": now and new.text(now),
            "ids": {"before": was and was.id, "after": now and now.id},
            "step": step,
        }

    edited = [pair for pair in found.pairs if node_key(pair[0]) != node_key(pair[1])]
    changes = [
        *(item("removed", node, None) for node in found.removed),
        *(item("added", None, node) for node in found.added),
        *(item("edited", *pair) for pair in edited),
    ]
    # Around an op that came or went, other wiring is to be expected.
    return changes or [item("edited", *pair) for pair in _rewired(found, old, new)]


def pair_ops(
    before: Compile, was: RecordedStage, after: Compile, now: RecordedStage
) -> Paired[RecordedNode]:
    """Which op of one graph is which of the other."""
    return _pair(_Side(before, was), _Side(after, now))


def _pair(old: _Side, new: _Side) -> Paired[RecordedNode]:
    return pair_up(
        old.ops,
        new.ops,
        lambda node: (node_key(node), _code(node)),
        node_key,
        lambda node: (node.target, node.module, _code(node)),
        lambda node: (node.target, node.module, node.value),
    )


def _code(node: RecordedNode) -> str | None:
    return node.source and node.source.text


class _Side:
    def __init__(self, compile_: Compile, stage: RecordedStage) -> None:
        self._compile, self._stage = compile_, stage
        self.nodes = list(compile_.nodes(stage))
        self.ops = list(filter(is_op, self.nodes))

    def text(self, node: RecordedNode) -> str:
        call = self._compile.call(node, self._stage.index)
        return f"{call}: {node.value}" if node.value else call

    def leaves(self) -> dict[int, Hashable]:
        places: Counter[str | None] = Counter()
        return {n.id: leaf_of(n, places) for n in self.nodes if not is_op(n)}


def _rewired(
    found: Paired[RecordedNode], old: _Side, new: _Side
) -> Iterator[tuple[RecordedNode, RecordedNode]]:
    was, now = old.leaves(), new.leaves()
    for number, (a, b) in enumerate(found.pairs):
        was[a.id] = now[b.id] = number
    outputs = ([n for n in side.nodes if n.op == "output"] for side in (old, new))
    for a, b in (*found.pairs, *zip(*outputs, strict=False)):
        if list(map(was.get, a.inputs)) != list(map(now.get, b.inputs)):
            yield a, b
