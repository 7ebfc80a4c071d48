"""Tell whether, and how, a graph changed.

Most stages change nothing. FX replaces a node's argument tuple whenever it is edited, so
holding the references and comparing them with `is` finds that out without copying.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import attrgetter, is_
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node

from .hook_calls import RunningStage
from .hook_info import Phase
from .scope import current_scope
from .values import SYMBOLIC, describe

_FIELDS = attrgetter("op", "target", "_args", "_kwargs", "name")
_WIDTH = 5


class GraphState:
    """A graph as it stands. It holds the nodes, and so the weights: don't keep it long."""

    def __init__(self, gm: torch.fx.GraphModule) -> None:
        self.nodes: list[Node] = list(gm.graph.nodes)
        self.fields = list(chain.from_iterable(map(_FIELDS, self.nodes)))
        self.values = [node.meta.get("val") for node in self.nodes]

    @staticmethod
    def of(gm: torch.fx.GraphModule) -> GraphState:
        """For a hook: the state of `gm`, which the compile has usually just taken."""
        watcher = current_scope().watcher
        known = watcher.state if watcher and watcher.gm is gm else None
        return known or GraphState(gm)

    def row(self, index: int) -> list[Any]:
        """[op, target, args, kwargs, name] of a node, as they were."""
        return self.fields[index * _WIDTH : (index + 1) * _WIDTH]

    def entries(self) -> Iterator[tuple[Node, Any, tuple[Any, ...]]]:
        """(node, value, row) for each node."""
        rows = zip(*[iter(self.fields)] * _WIDTH, strict=True)
        return zip(self.nodes, self.values, rows, strict=True)

    def is_identical(self, other: GraphState) -> bool:
        return self is other or (
            len(self.nodes) == len(other.nodes)
            and all(map(is_, self.nodes, other.nodes))
            and all(map(is_, self.fields, other.fields))
            and all(map(is_, self.values, other.values))
        )

    def is_equivalent(self, after: GraphState) -> bool:
        """Whether `after` computes the same in the same order. Names don't count."""
        if len(self.nodes) != len(after.nodes):
            return False
        if self.is_identical(after):
            return True
        if all(map(is_, self.nodes, after.nodes)) and all(
            map(is_, self.fields, after.fields)
        ):
            return all(map(_same_value, self.values, after.values))
        twins = dict(zip(self.nodes, after.nodes, strict=True))
        return all(self._same_node(i, after, i, twins) for i in range(len(self.nodes)))

    def _same_node(
        self, i: int, after: GraphState, j: int, twins: Mapping[Node, Node]
    ) -> bool:
        op, target, args, kwargs, _ = self.row(i)
        new_op, new_target, new_args, new_kwargs, _ = after.row(j)
        return (
            op == new_op
            and (op == "placeholder" or target == new_target)
            and _same_argument((args, kwargs), (new_args, new_kwargs), twins)
            and _same_value(self.values[i], after.values[j])
        )


class GraphWatcher:
    """Keeps the state of the graph that a compile is working on, as last looked at."""

    def __init__(self) -> None:
        self.gm: torch.fx.GraphModule | None = None
        self.state: GraphState | None = None
        self.edited = False  # whether the last stage may have left `gm.code` stale
        self.shallow = False  # whether that stage leaves nested graphs alone
        self._after_pass = False
        self._remembered: tuple[torch.fx.GraphModule, GraphState] | None = None

    def begin(self, stage: RunningStage) -> None:
        # Nothing runs between two passes of a manager, so one look does for both.
        between_passes = self._after_pass and stage.facts.get("is_pass")
        if not (between_passes and stage.gm is self.gm):
            self.look(stage)
        self.edited = self._after_pass = False

    def end(self, stage: RunningStage) -> bool:
        """Whether the stage changed what the graph computes."""
        before = self.state
        assert before is not None
        self._after_pass = bool(stage.facts.get("is_pass"))
        if stage.phase is Phase.SUBMODULE:  # it only shows a graph
            return False
        gm = self.gm
        differs = self.look(stage)
        # A step that makes a new module generates its code too. A pass may not have.
        self.edited = differs and (self.gm is gm or self._after_pass)
        assert self.state is not None
        return differs and not before.is_equivalent(self.state)

    def look(self, stage: RunningStage) -> bool:
        """Look at the stage's graph. Returns whether anything differs from last time."""
        gm, before = stage.gm, self.state
        known = self._remembered if stage.only_inserts else None
        if known and known[0] is gm and len(known[1].nodes) == len(gm.graph.nodes):
            now = known[1]
        else:
            now = GraphState(gm)
        if before is not None and before.is_identical(now):
            now = before
        if stage.only_inserts:
            self._remembered = gm, now
        self.gm, self.state = gm, now
        self.shallow = stage.only_inserts
        return now is not before


def only_inserts_into(gm: torch.fx.GraphModule) -> bool:
    """For a hook: whether its stage can only add nodes to `gm`, and to no graph inside it."""
    watcher = current_scope().watcher
    return watcher is not None and watcher.gm is gm and watcher.shallow


def _same_value(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if type(old) is type(new) is FakeTensor and not (
        old._has_symbolic_sizes_strides or new._has_symbolic_sizes_strides
    ):
        return bool(old.dtype == new.dtype and old.shape == new.shape)
    return describe(old) == describe(new)


def _same_argument(old: Any, new: Any, twins: Mapping[Node, Node]) -> bool:
    if isinstance(old, Node):
        return twins.get(old) is new
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        return len(old) == len(new) and all(
            _same_argument(a, b, twins) for a, b in zip(old, new, strict=True)
        )
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(
            _same_argument(old[key], new[key], twins) for key in old
        )
    if isinstance(old, slice) and isinstance(new, slice):
        parts = attrgetter("start", "stop", "step")
        return _same_argument(parts(old), parts(new), twins)
    if old is new:
        return True
    # By text, so that 1 is not 1.0, NaN is NaN, and a symbol gains no guard.
    comparable = (int, float, complex, str, torch.device, *SYMBOLIC)
    return (
        type(old) is type(new) and isinstance(old, comparable) and str(old) == str(new)
    )
