"""Whether the ops of two graphs take the same inputs, whatever their names and their order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from ...format.nodes import RecordedNode, node_key
from ..model import Compile, RecordedStage
from .graphs import is_op
from .pairing import Paired

# Names that tracers and passes number in order of appearance, and so identify nothing.
_GENERATED = re.compile(r"^_|^arg\d|^s\d+$|lifted_tensor|_graph_\d|^submod_")
# The prefixes of export's weights and of all Dynamo's inputs, whose order is arbitrary.
_NAMED_INPUT = re.compile(r"[pbcl]_")


class StageGraphs:
    """A compile's graph after a stage, with the graphs nested in it."""

    def __init__(self, compile_: Compile, stage: RecordedStage) -> None:
        self.compile, self.stage = compile_, stage
        self.nodes: list[RecordedNode] = []
        self.branches: dict[int, str] = {}  # by node id: such as "true_graph_"
        for path in stage.graphs:
            graph = compile_.graph(stage, path)
            self.nodes += graph
            if path:
                self.branches |= {node.id: re.sub(r"\d", "", path) for node in graph}
        self.ops = list(filter(is_op, self.nodes))
        self._leaves = [n for n in self.nodes if n.op in ("placeholder", "get_attr")]

    def leaves(self, other: StageGraphs) -> dict[int, Hashable]:
        """A key for each input and weight, by which it is matched with its twin in `other`."""
        shared = {node.target for node in other._leaves}
        places: Counter[object] = Counter()
        known: dict[int, Hashable] = {}
        for node in self._leaves:
            *_, value = node_key(node)
            if _GENERATED.search(node.target):
                known[node.id] = value
            elif node.op == "get_attr" or _NAMED_INPUT.match(node.name):
                known[node.id] = node.target if node.target in shared else value
            else:
                kind = self.branches.get(node.id), value
                places[kind] += 1
                known[node.id] = kind, places[kind]
        return known

    def _hashes(self, other: StageGraphs) -> list[int]:
        known, found = self.leaves(other), []
        for node in self.nodes:
            if node.id not in known:
                inputs = map(known.get, node.inputs)
                made = hash((self.branches.get(node.id), node_key(node), *inputs))
                known[node.id] = made
                found.append(made)
        return sorted(found)

    def computes_the_same(self, other: StageGraphs) -> bool:
        return self._hashes(other) == other._hashes(self)


def rewired(
    found: Paired[RecordedNode], old: StageGraphs, new: StageGraphs
) -> Iterator[tuple[RecordedNode, RecordedNode]]:
    """The pairs of equal ops whose inputs differ, counting only inputs that both graphs have."""
    if any(a.module != b.module for a, b in found.pairs):
        return  # modules were renumbered, so a name may now mean a different module
    was, now = old.leaves(new), new.leaves(old)
    # Of several equal ops, which one came or went is only a guess.
    unsure = {node_key(node) for node in (*found.removed, *found.added)}
    for number, (a, b) in enumerate(found.pairs):
        if node_key(a) not in unsure:
            was[a.id] = now[b.id] = number
    outputs = ([n for n in side.nodes if n.op == "output"] for side in (old, new))
    for a, b in (*found.pairs, *zip(*outputs, strict=False)):
        if node_key(a) == node_key(b) and node_key(a) not in unsure:
            inputs = zip(a.inputs, b.inputs, strict=True)
            if any(x in was and y in now and was[x] != now[y] for x, y in inputs):
                yield a, b
