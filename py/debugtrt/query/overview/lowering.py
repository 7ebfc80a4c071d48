"""Follow two compiles through their passes side by side, to see where their graphs part.

An op is known by its `node_key`, which holds no name and no line. The *gap* is how many more ops
of each key the second compile has than the first. It is kept up to date from what each stage
changed, so a long list of passes costs no more than the nodes that they touch.
"""

from __future__ import annotations

import bisect
import difflib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from ...format.nodes import NodeKey, RecordedNode, node_key
from ...format.records import expand
from ..model import Compile, RecordedStage
from .graphs import CompiledGraph, is_op
from .wiring import StageGraphs


class Step(NamedTuple):
    """A stage of each compile. One side is None if that compile has no such stage."""

    before: RecordedStage | None
    after: RecordedStage | None

    @property
    def stage(self) -> RecordedStage:
        return self.after or self.before  # type: ignore[return-value]


class _Gap(NamedTuple):
    step: int
    size: int
    widened: int  # the last step that took the gap further from 0


@dataclass
class Parting:
    steps: list[Step]
    first: int | None = None  # the first step after which the graphs differ
    # Each key's gap, after every change.
    gaps: dict[NodeKey, list[_Gap]] = field(default_factory=dict)

    def cause(
        self,
        compile_: Compile,
        side: int,
        node: RecordedNode,
        before: int | None = None,
    ) -> int | None:
        """The step that caused `side` (0 or 1) to have `node` while the other side lacks it.

        If the user added an op, the pass that lowers it is not the cause. So this follows the
        node's ancestors for as long as the other side lacked them too.
        """
        gaps = self.gaps.get(node_key(node), ())
        gap = next(
            (g for g in reversed(gaps) if before is None or g.step < before), None
        )
        if gap is None or gap.size * (1 if side else -1) <= 0:
            return None
        stage = self.steps[gap.widened][side]
        if stage is None or compile_.node(node.id, stage.index).stage != stage.index:
            return gap.widened
        link = compile_.links.get(node.id)
        is_new = compile_.history[node.id][0].stage == stage.index
        parents = (link.parents if link else []) if is_new else [node.id]
        earlier = (compile_.node(parent, stage.index - 1) for parent in parents)
        causes = (self.cause(compile_, side, one, gap.widened) for one in earlier)
        return min((step for step in causes if step is not None), default=gap.widened)


def align(before: list[RecordedStage], after: list[RecordedStage]) -> list[Step]:
    """Pair the stages in order. Two stages match if their phase, name and graph path do."""
    old, new = (
        [(s.phase, s.name, s.graph_path) for s in side] for side in (before, after)
    )
    steps: list[Step] = []
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for how, a, a_end, b, b_end in matcher.get_opcodes():
        if how == "equal":
            steps += map(Step, before[a:a_end], after[b:b_end])
        else:
            steps += [Step(stage, None) for stage in before[a:a_end]]
            steps += [Step(None, stage) for stage in after[b:b_end]]
    return steps


def common_steps(before: CompiledGraph, after: CompiledGraph) -> list[Step]:
    """The steps that both compiles reached, so that passes after a failure don't look removed."""
    steps = align(before.lowering, after.lowering)
    for side, graph in enumerate((before, after)):
        while graph.ends_in_lowering and steps and steps[-1][side] is None:
            steps.pop()
    return steps


def from_decomposition(steps: list[Step]) -> list[Step]:
    """Merge the steps up to decomposition, since export and Dynamo start from different ops."""
    ends = [n for n, step in enumerate(steps) if step.stage.phase == "decomposition"]
    if not ends:
        return []
    early = [s for s in steps[: ends[-1] + 1] if s.stage.phase != "post_lowering"]
    return [last_stages(early), *steps[ends[-1] + 1 :]]


def follow(before: Compile, after: Compile, steps: list[Step]) -> Parting:
    parting = Parting(steps)
    old, new = _Census(before), _Census(after)
    for number, step in enumerate(steps):
        change = new.advance(step.after)
        change.subtract(old.advance(step.before))
        for key, count in change.items():
            if count:
                gaps = parting.gaps.setdefault(key, [])
                _, was, widened = gaps[-1] if gaps else (0, 0, 0)
                is_wider = was * count >= 0 or abs(count) > abs(was)
                gaps.append(_Gap(number, was + count, number if is_wider else widened))
        if parting.gaps and parting.first is None:
            parting.first = number

    # Graphs with the same ops may still be wired differently, perhaps from an earlier step.
    known: dict[object, bool] = {}  # stages that change nothing share their graphs

    def differs(number: int) -> bool:
        was, now = last_stages(steps[: number + 1])
        if was is None or now is None:
            return False
        if (key := (id(was.graphs), id(now.graphs))) not in known:
            same = StageGraphs(before, was).computes_the_same(StageGraphs(after, now))
            known[key] = not same
        return known[key]

    alike = len(steps) if parting.first is None else parting.first
    # Try the input graphs first: later, weights may lose the names that show a difference.
    if alike and differs(0):
        parting.first = 0
    elif alike and differs(alike - 1):
        parting.first = bisect.bisect_left(range(alike - 1), True, key=differs)
    return parting


def last_stages(steps: list[Step]) -> Step:
    sides = ((step[side] for step in reversed(steps)) for side in (0, 1))
    return Step(*(next(filter(None, side), None) for side in sides))


class _Census:
    """Counts the ops of a compile by key, stage after stage."""

    def __init__(self, compile_: Compile) -> None:
        self._graphs: object = None
        self._ids: set[int] = set()
        self._keys: dict[int, NodeKey] = {}
        self._next_stage = 0
        self._written: defaultdict[int, list[RecordedNode]] = defaultdict(list)
        for node in chain.from_iterable(compile_.history):
            self._written[node.stage].append(node)

    def advance(self, stage: RecordedStage | None) -> Counter[NodeKey]:
        """What the stages up to `stage` added to the counts."""
        if stage is None or stage.graphs is self._graphs:
            return Counter()
        self._graphs, keys = stage.graphs, self._keys
        ids = set(chain.from_iterable(map(expand, stage.graphs.values())))
        since, self._next_stage = self._next_stage, stage.index + 1
        written = [n for s in range(since, self._next_stage) for n in self._written[s]]
        outdated = chain(self._ids - ids, (node.id for node in written))
        gone = Counter(keys.pop(number) for number in outdated if number in keys)
        come = {
            node.id: node_key(node)
            for node in written
            if is_op(node) and node.id in ids
        }
        keys.update(come)
        self._ids = ids
        change = Counter(come.values())
        change.subtract(gone)
        return change
