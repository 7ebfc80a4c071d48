"""Run a graph in two precisions side by side, and follow each error to the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node
from torch.utils.weak import WeakIdKeyDictionary

from ...graphs.analysis import is_item, tensors_in, used_items
from ...graphs.execution import NodeValue, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.stored import CannotRun
from .drift import RUINED, Drift, drift
from .shadow import Recast, Shadow

# A value within this factor of the dtype's largest number counts as close to overflow.
HEADROOM = 4
# An error that shrinks to this share of the limit is no longer followed. For example, softmax
# removes the error of a mask.
_HEALED = 0.2


@dataclass(frozen=True)
class Onset:
    """A node at which an error begins."""

    node: Node
    order: int
    cause: str  # "overflow", "underflow" or "digits"
    drift: Drift
    input_share: float  # the worst error of its inputs


@dataclass(frozen=True)
class _Mark:
    """What is known of one tensor."""

    drift: Drift
    onset: Onset | None = None
    # The node at which its values underflowed to zero. That is harmless until something divides by
    # them.
    underflow: Onset | None = None


@dataclass
class Spread:
    worst: Drift = field(default_factory=Drift)  # of the outputs
    is_ruined: bool = False
    onset: Onset | None = None  # of the error in the ruined outputs
    healed: list[Onset] = field(default_factory=list)  # see `Subject.spread`
    close: list[tuple[Node, float]] = field(default_factory=list)  # with the peak
    nodes: int = 0  # how many were compared
    # The range of each floating-point result, and the dtype that it was tested in.
    ranges: dict[Node, tuple[Drift, torch.dtype]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    outputs: list[Any] = field(default_factory=list)  # if the graph was tested as it is


@dataclass(frozen=True)
class Subject:
    """A graph and its inputs. `reference` recasts it to float32, or is None if not needed."""

    graph: FrozenGraph
    inputs: Sequence[Any]
    reference: Recast | None

    def spread(
        self,
        tested: Recast | None,
        limit: float = RUINED,
        also: Callable[[NodeValue], None] | None = None,
        heal: bool = False,
    ) -> Spread:
        """Compare the graph, recast by `tested` if given, with float32. Raises CannotRun.

        With `heal`, a ruined value is replaced by the right one, so that one run finds every
        place where an error begins, and not only the first.
        """
        follower = _Follower(Shadow(tested), Shadow(self.reference), limit, heal)

        def on_value(ran: NodeValue) -> None:
            follower.step(ran)
            if also is not None:
                also(ran)

        run = execute(self.graph, self.inputs, on_value=on_value, cpu=True)
        if run.error is not None:
            raise CannotRun(run.error)
        spread = follower.finish(run.outputs)
        # Recast runs are made many times over, so keeping their outputs would waste memory.
        if tested is None:
            spread.outputs = run.outputs
        return spread


def used_results(ran: NodeValue) -> Iterator[tuple[int | None, torch.Tensor]]:
    """(position, tensor) of each result that the node computes and something uses."""
    only_hands_on = is_item(ran.node) or ran.node.op == "call_module"
    if not ran.live or only_hands_on or ran.node.target is torch.ops.higher_order.cond:
        return
    if isinstance(ran.value, torch.Tensor):
        yield None, ran.value
    elif isinstance(ran.value, (list, tuple)):
        for position in used_items(ran.node):
            if isinstance(ran.value[position], torch.Tensor):
                yield position, ran.value[position]


class _Follower:
    def __init__(
        self, tested: Shadow, reference: Shadow, limit: float, heal: bool
    ) -> None:
        self._heal = heal
        self._tested, self._reference, self._limit = tested, reference, limit
        self._marks: Any = WeakIdKeyDictionary()
        self._spread = Spread()

    def step(self, ran: NodeValue) -> None:
        results = [tensor for _, tensor in used_results(ran)]
        inputs = tensors_in(list(ran.inputs.values()))
        marks = [self._marks[tensor] for tensor in inputs if tensor in self._marks]
        if not results or (not marks and _is_view(ran.node)):
            return  # a view of a weight is cast when it is used, as the weight would be
        self._spread.nodes += 1
        self._tested.follow(ran)
        self._reference.follow(ran)
        for tensor in results:
            value = self._tested.value(tensor)
            found = drift(value, self._reference.value(tensor))
            mark = self._marks[tensor] = self._mark(ran.node, found, marks)
            is_ruined = found.share > self._limit and not found.only_negative
            if self._heal and is_ruined and mark.onset:
                self._spread.healed.append(mark.onset)
                self._tested.replace(tensor, self._reference.value(tensor))
                self._marks[tensor] = _Mark(Drift())
            if tensor.is_floating_point() and tensor.numel():
                self._note_range(ran.node, found, value.dtype)
            # Report only the node at which values grow, and not later nodes that pass them on.
            grown = all(found.peak > mark.drift.peak for mark in marks)
            if grown and is_close(found.peak, value.dtype) and not found.infinite:
                self._spread.close.append((ran.node, found.peak))

    def _note_range(self, node: Node, found: Drift, dtype: torch.dtype) -> None:
        """Merge the ranges of a node's results. The node keeps the dtype of its first result."""
        known, dtype = self._spread.ranges.get(node, (found, dtype))
        joined = Drift(
            least=min(known.least, found.least),
            most=max(known.most, found.most),
            infinite=max(known.infinite, found.infinite),
            is_partial=known.is_partial or found.is_partial,
        )
        self._spread.ranges[node] = joined, dtype

    def finish(self, outputs: list[Any]) -> Spread:
        spread = self._spread
        marks = [self._marks[t] for t in tensors_in(outputs) if t in self._marks]
        ruined = [mark for mark in marks if mark.drift.share > self._limit]
        drifts = (mark.drift for mark in marks)
        spread.worst = max(drifts, key=lambda found: found.share, default=Drift())
        spread.is_ruined, spread.onset = bool(ruined), _first(ruined)
        spread.skipped = self._tested.skipped | self._reference.skipped
        return spread

    def _mark(self, node: Node, found: Drift, inputs: list[_Mark]) -> _Mark:
        worst = max((mark.drift.share for mark in inputs), default=0.0)

        def onset(cause: str) -> Onset:
            return Onset(node, self._spread.nodes, cause, found, worst)

        zeros = next((mark.underflow for mark in inputs if mark.underflow), None)
        underflow = (zeros or onset("underflow")) if found.flushed else None
        if found.share <= self._limit * _HEALED:
            return _Mark(found, None, underflow)
        inherited = _first(inputs)
        if found.share <= self._limit or worst > self._limit:
            return _Mark(found, inherited, underflow)
        if found.infinite:
            fits = found.peak <= torch.finfo(torch.float16).max
            return _Mark(found, zeros if zeros and fits else onset("overflow"))
        is_tiny = found.peak < torch.finfo(torch.float16).tiny
        own = underflow if underflow and is_tiny else onset("digits")
        return _Mark(found, inherited or own, underflow)


def _is_view(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def is_close(peak: float, dtype: torch.dtype) -> bool:
    return dtype is torch.float16 and peak <= torch.finfo(dtype).max < peak * HEADROOM


def _first(marks: Sequence[_Mark]) -> Onset | None:
    """The earliest onset. An onset that looks like a mask is chosen only if there is no other."""
    onsets = (mark.onset for mark in marks if mark.onset)
    return min(onsets, key=lambda o: (o.drift.only_negative, o.order), default=None)
