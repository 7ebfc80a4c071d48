"""The drawing of every graph of a compile, with whatever repeats stored once."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..format.nodes import RecordedNode
from ..query.model import Compile, RecordedStage
from .groups import Box, Group, fold, members
from .layout import Placement, Shape, lay_out

_MAX_PORTS = 6  # on each side of a group; the last port stands for all the rest


class Drawings:
    """Tables whose rows are described in `page/types.d.ts`."""

    def __init__(self, compile_: Compile) -> None:
        self.layouts: list[Placement] = []
        self.groups: dict[tuple[Any, ...], int] = {}
        self.states: dict[tuple[Any, ...], int] = {}
        self._compile = compile_
        self._shapes: dict[Shape, int] = {}
        self._latest: dict[str, tuple[list[int], tuple[Any, ...]]] = {}

    def add(self, stage: RecordedStage) -> int:
        """Draw the graphs that exist after `stage`, and return their place in `states`."""
        for path, ranges in stage.graphs.items():
            # The reader gives a graph new ranges whenever a stage touches it.
            if path not in self._latest or self._latest[path][0] is not ranges:
                self._latest[path] = ranges, self._graph(stage, path)
        state = tuple(self._latest[path][1] for path in stage.graphs)
        return self.states.setdefault(state, len(self.states))

    def _graph(self, stage: RecordedStage, path: str) -> tuple[Any, ...]:
        # A node that only passes on a submodule's result is drawn beside it, in no module.
        origin = self._compile.across_boundaries
        nodes = [
            node if origin(node.id) == node.id else node._replace(module=None)
            for node in self._compile.graph(stage, path)
        ]
        users: defaultdict[int, list[int]] = defaultdict(list)
        callers = {}
        for node in nodes:
            for number in node.inputs:
                users[number].append(node.id)
            if (inner := stage.graph_called_by(node, path)) is not None:
                callers[node.id] = inner
        return path, self._group(fold(nodes, callers), users), tuple(callers.items())

    def _group(self, group: Group, users: dict[int, list[int]]) -> int:
        items, kinds = [], []
        contents: list[list[RecordedNode]] = []
        for item in group.items:
            if isinstance(item, Box):
                items += [node.id for node in members(item)]
                kinds += ["weight"] * len(item.weights) + ["op"]
                contents += [[node] for node in members(item)]
            else:
                items.append(~self._group(item, users))
                kinds.append("op")
                contents.append(list(members(item)))
        box_of = {node.id: box for box, found in enumerate(contents) for node in found}

        edges: dict[tuple[int, int], None] = {}
        entering: defaultdict[int, list[int]] = defaultdict(list)
        leaving: defaultdict[int, list[int]] = defaultdict(list)
        result = None
        for box, found in enumerate(contents):
            for node in found:
                for number in node.inputs:
                    if number not in box_of:
                        entering[number].append(box)
                    elif box_of[number] != box:
                        edges[box_of[number], box] = None
                for user in users.get(node.id, ()):
                    if user not in box_of:
                        leaving[user].append(box)
                        result = node.id

        for kind, ports in (("in", entering), ("out", leaving)):
            for place, boxes in enumerate(ports.values()):
                if place < _MAX_PORTS:
                    kinds.append(kind)
                port = len(kinds) - 1
                for box in boxes:
                    edges[(port, box) if kind == "in" else (box, port)] = None
        layout = self._layout(Shape(tuple(kinds), tuple(edges)))
        row = group.label, layout, tuple(items), tuple(entering), tuple(leaving), result
        return self.groups.setdefault(row, len(self.groups))

    def _layout(self, shape: Shape) -> int:
        if shape not in self._shapes:
            self._shapes[shape] = len(self.layouts)
            self.layouts.append(lay_out(shape))
        return self._shapes[shape]
