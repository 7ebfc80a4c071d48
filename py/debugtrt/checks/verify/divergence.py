"""The first node whose value is no longer what its counterpart's was.

Runs keep only their outputs. So once those differ, both graphs are run again here.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from ...format.nodes import call_text
from ...graphs.analysis import used_items
from ...graphs.execution import NodeValue, StopRun, execute, host_copy
from ...graphs.frozen import joined
from ...graphs.hook_api import arguments, branch_key, is_segment, origin
from .comparison import Difference, difference
from .graph_run import StageEvidence
from .rounding import is_unrepeatable
from .ties import is_tipped


@dataclass(frozen=True)
class Divergence:
    old: Node
    new: Node
    difference: Difference | None  # None if the old value is no longer available
    tie: bool = False  # an unchanged discrete op, tipped by rounding in its inputs
    is_unrepeatable: bool = False  # a custom op that gives two results for one input


def call_of(node: Node) -> str:
    """`aten.add.Tensor(x, 1)`"""
    args, inputs = arguments(node)
    return call_text(origin.op_name(node.target), args, [used.name for used in inputs])


def first_divergence(evidence: StageEvidence) -> Divergence | None:
    return _Search(evidence).run()


class _Search:
    def __init__(self, evidence: StageEvidence) -> None:
        self._old, self._new = evidence.previous, evidence.current
        self._tolerance = evidence.tolerance
        self._redrawn = self._old.execution.draws != self._new.execution.draws
        self._altered = evidence.altered
        self._values: dict[int, tuple[Node, str, Any]] = {}  # the old graph's, by id
        self._found: Divergence | None = None

    def run(self) -> Divergence | None:
        execute(self._old.graph, self._old.inputs, on_value=self._keep)
        execute(self._new.graph, self._new.inputs, on_value=self._compare)
        return self._found

    def _keep(self, ran: NodeValue) -> None:
        if (number := self._old.ids.own.get(ran.key)) is not None:
            self._values[number] = ran.node, ran.path, host_copy(ran.value)

    def _compare(self, ran: NodeValue) -> None:
        node = ran.node
        if (
            not ran.live
            or is_segment(str(node.target))
            or (ran.random and self._redrawn)
        ):
            return
        counterpart = self._values.get(self._new.ids.earlier.get(ran.key, -1))
        old, path, value = counterpart or (node, ran.path, None)
        found = self._difference(old, value, node, ran.value)
        if found is not None:
            self._found = Divergence(
                old,
                node,
                found,
                self._is_tie(old, path, value, ran),
                is_unrepeatable(ran),
            )
            raise StopRun
        # A weight that was edited in place changes in the old graph too, so no value differs. In
        # that case, blame the first node that reads the weight.
        if self._found is None and self._reads_altered(ran):
            self._found = Divergence(old, node, None)

    def _reads_altered(self, ran: NodeValue) -> bool:
        stored = (n for n in ran.inputs if n.op in ("get_attr", "placeholder"))
        return any(joined(ran.path, n.target) in self._altered for n in stored)

    def _difference(
        self, old: Node, was: Any, new: Node, now: Any
    ) -> Difference | None:
        several = [isinstance(value, (list, tuple)) for value in (was, now)]
        if not any(several):
            return None if was is None else difference(was, now, self._tolerance)
        if not all(several) or old.target != new.target:
            return None  # its results are compared at the `getitem`s that pick them
        used = sorted(used_items(old).keys() & used_items(new).keys())
        return difference(
            [was[i] for i in used], [now[i] for i in used], self._tolerance
        )

    def _is_tie(self, old: Node, path: str, was: Any, ran: NodeValue) -> bool:
        (old_args, old_inputs), (args, inputs) = arguments(old), arguments(ran.node)
        if (old.target, old_args) != (ran.node.target, args):
            return False
        earlier = {}
        for then, now in zip(old_inputs, inputs, strict=True):
            number = self._old.ids.own.get(branch_key(path, then.name), -1)
            if number in self._values:
                earlier[now] = self._values[number][2]
            elif number != self._new.ids.earlier.get(branch_key(ran.path, now.name)):
                return False  # it reads another input or weight than it did
        several = isinstance(was, (list, tuple))
        results: Any = (
            {at: was[at] for at in used_items(old)} if several else {None: was}
        )
        return is_tipped(ran, earlier, results, self._tolerance)
