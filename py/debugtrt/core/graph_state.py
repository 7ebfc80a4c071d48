"""Tell whether, and how, a graph changed.

Most stages change nothing. FX replaces a node's argument tuple whenever it is edited, so
holding the references and comparing them with `is` finds that out without copying.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import repeat
from operator import attrgetter
from typing import Any

import torch
from torch.fx import Node

from .hook_info import Phase
from .hooks import RunningStage

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_WIDTH = 7


class GraphState:
    """A graph as it stands. It holds the nodes, and so the weights: don't keep it long."""

    def __init__(self, gm: torch.fx.GraphModule) -> None:
        # One flat list: a tuple for each node would be work for the garbage collector.
        self.fields: list[Any] = []
        for n in gm.graph.nodes:
            value = n.meta.get("val")
            self.fields += (n, n.op, n.target, n._args, n._kwargs, n.name, value)
        self.nodes: list[Node] = self.fields[::_WIDTH]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """(node, op, target, args, kwargs, name, value) for each node, as they were."""
        return zip(*[iter(self.fields)] * _WIDTH, strict=True)

    def holds_for(self, gm: torch.fx.GraphModule) -> bool:
        """Whether `gm` still has the very same nodes, with the very same fields."""
        nodes = gm.graph.nodes
        return len(nodes) == len(self.nodes) and all(
            now is node
            and now._args is args
            and now._kwargs is kwargs
            and now.target is target
            and now.op is op
            and now.name is name
            and now.meta.get("val") is value
            for now, (node, op, target, args, kwargs, name, value) in zip(
                nodes, self.rows(), strict=False
            )
        )

    def is_equivalent(self, after: GraphState) -> bool:
        """Whether `after` computes the same in the same order. Names don't count."""
        if len(self.nodes) != len(after.nodes):
            return False
        twins = dict(zip(self.nodes, after.nodes, strict=True))
        for was, now in zip(self.rows(), after.rows(), strict=True):
            _, op, target, args, kwargs, _, value = was
            _, new_op, new_target, new_args, new_kwargs, _, new_value = now
            if op != new_op or (op != "placeholder" and target != new_target):
                return False
            same = _same_argument(args, new_args, twins) and (
                not (kwargs or new_kwargs) or _same_argument(kwargs, new_kwargs, twins)
            )
            if not (same and _same_value(value, new_value)):
                return False
        return True


class GraphWatcher:
    """Keeps the state of the graph that a compile is working on, as last looked at."""

    def __init__(self) -> None:
        self.gm: torch.fx.GraphModule | None = None
        self.state: GraphState | None = None
        self.edited = False  # whether the last stage may have left `gm.code` stale
        self._after_pass = False

    def begin(self, stage: RunningStage) -> None:
        # Nothing runs between two passes, so the state after the first still holds.
        between_passes = self._after_pass and stage.facts.get("is_pass")
        if not (between_passes and stage.gm is self.gm):
            self.look(stage)
        self.edited = self._after_pass = False

    def end(self, stage: RunningStage) -> bool:
        """Whether the stage changed what the graph computes."""
        before = self.state
        assert before is not None
        self._after_pass = bool(stage.facts.get("is_pass"))
        if stage.phase is Phase.SUBMODULE:  # such a stage only shows a graph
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
        if before is None or not before.holds_for(gm):
            self.state = GraphState(gm)
        self.gm = gm
        return self.state is not before


def _same_value(old: Any, new: Any) -> bool:
    """Whether two traced values have the same shapes and dtypes."""
    if old is new:
        return True
    if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
        return old.dtype == new.dtype and str(old.shape) == str(new.shape)
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        return len(old) == len(new) and all(map(_same_value, old, new))
    return _same_argument(old, new, {})


def _same_argument(old: Any, new: Any, twins: Mapping[Node, Node]) -> bool:
    if isinstance(old, Node):
        return twins.get(old) is new
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        return len(old) == len(new) and all(
            map(_same_argument, old, new, repeat(twins))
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
    # Compared as text, 1 differs from 1.0, NaN equals NaN, and a symbol gains no guard.
    comparable = (int, float, complex, str, torch.device, *_SYMBOLIC)
    return (
        type(old) is type(new) and isinstance(old, comparable) and str(old) == str(new)
    )
