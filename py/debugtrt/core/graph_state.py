"""Tell whether, and how, a graph changed.

Most stages change nothing. FX replaces a node's argument tuple whenever it is edited, so
holding the references and comparing them with `is` finds that out without copying.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import attrgetter, is_
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node

from .scope import Slot
from .values import SYMBOLIC, describe

_FIELDS = attrgetter("op", "target", "_args", "_kwargs", "name")
_WIDTH = 5


class Delta(NamedTuple):
    """Node names: `removed` as they were before, the others as they are after."""

    added: list[str]
    removed: list[str]
    edited: list[str]


class GraphState:
    """A graph as it stands. It holds the nodes, and so the weights: don't keep it long."""

    def __init__(self, gm: torch.fx.GraphModule) -> None:
        self.nodes: list[Node] = list(gm.graph.nodes)
        self.fields = list(chain.from_iterable(map(_FIELDS, self.nodes)))
        self.values = [node.meta.get("val") for node in self.nodes]

    @staticmethod
    def of(gm: torch.fx.GraphModule) -> GraphState:
        """For a hook: the state that the dispatcher has just taken, if it is of `gm`."""
        shown = SHOWN.get()
        return shown[1] if shown and shown[0] is gm else GraphState(gm)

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

    def delta(self, after: GraphState) -> Delta:
        """Match nodes by identity or, where the graph was rebuilt, by name and target."""
        places = {node: index for index, node in enumerate(after.nodes)}
        if any(node in places for node in self.nodes):
            pairs = {i: places[n] for i, n in enumerate(self.nodes) if n in places}
        else:
            keys = {after._key(j): j for j in range(len(after.nodes))}
            found = ((i, keys.get(self._key(i))) for i in range(len(self.nodes)))
            pairs = {i: j for i, j in found if j is not None}
        twins = {self.nodes[i]: after.nodes[j] for i, j in pairs.items()}
        kept = set(pairs.values())
        return Delta(
            [after.row(j)[4] for j in range(len(after.nodes)) if j not in kept],
            [self.row(i)[4] for i in range(len(self.nodes)) if i not in pairs],
            [
                after.row(j)[4]
                for i, j in pairs.items()
                if not self._same_node(i, after, j, twins)
            ],
        )

    def _key(self, index: int) -> tuple[str, str, str]:
        op, target, _, _, name = self.row(index)
        return op, str(target), name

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


# The graph that hooks are being shown, and its state.
SHOWN: Slot[tuple[torch.fx.GraphModule, GraphState]] = Slot("shown", shared=True)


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
