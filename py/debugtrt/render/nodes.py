"""What `query` knows about each node, as the rows that `page/types.d.ts` describes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from typing import Any, Generic, TypeVar

from ..format.call_stacks import package_of
from ..format.from_core import SourceLine, differences
from ..format.nodes import RecordedNode
from ..query.model import Compile
from ..query.node_names import NodeNames
from ..query.trace import EVIDENCE, ancestry, descendants, short_op, successors

T = TypeVar("T", bound=Hashable)


class Numbering(Generic[T]):
    """Numbers its values in order of first use. None is -1."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def __call__(self, value: T | None) -> int:
        if value is None:
            return -1
        return self.numbers.setdefault(value, len(self.numbers))


class SourceTable:
    """Numbers source lines and call stacks. A line is the same with or without its text."""

    def __init__(self) -> None:
        self.rows: list[list[Any]] = []
        self.stacks: Numbering[tuple[int, ...]] = Numbering()
        self._lines: Numbering[tuple[str, int]] = Numbering()

    def line(self, source: SourceLine | None) -> int:
        if source is None:
            return -1
        number = self._lines((source.file, source.line))
        if number == len(self.rows):
            self.rows.append([*source, package_of(source)])
        self.rows[number][2] = self.rows[number][2] or source.text
        return number

    def stack(self, lines: tuple[SourceLine, ...]) -> int:
        return self.stacks(tuple(map(self.line, lines)) or None)


def version_rows(
    compile_: Compile, text: Numbering[str], sources: SourceTable
) -> list[list[Any]]:
    known = NodeNames(compile_)
    # How far `why` takes a name to mean a node: 1 when asked for it, 2 in a message too.
    meant = {
        (node.id, name): level
        for name in known.bearers
        for level, find in ((1, known.asked), (2, known.in_message))
        for node in find(name)
    }
    stack = cache(sources.stack)

    def row(node: RecordedNode, versions: list[RecordedNode]) -> list[Any]:
        # Versions that `diff` finds equal share a number, so any two stages can be compared.
        look = next(
            place
            for place, other in enumerate(versions)
            if other is node or not differences(other, node, compile_.across_boundaries)
        )
        names = map(text, (node.name, node.op, short_op(node), node.args, node.value))
        origin = text(node.module or None), sources.line(node.source)
        level = meant.get((node.id, node.name), 0)
        return [
            node.stage,
            *names,
            *origin,
            node.inputs,
            look,
            stack(node.stack),
            level,
        ]

    return [[row(node, versions) for node in versions] for versions in compile_.history]


def lineage_rows(
    compile_: Compile, erased: dict[int, int], text: Numbering[str]
) -> list[list[Any]]:
    """`erased` gives the index of the stage that erased each node."""
    layers: defaultdict[int, list[int]] = defaultdict(list)
    for place, layer in enumerate(x for s in compile_.stages for x in s.layers):
        layers[layer.node].append(place)

    def row(number: int) -> list[Any]:
        link = compile_.links.get(number)
        family = descendants(compile_, number) if layers else ()
        return [
            text(EVIDENCE.get(link.how, link.how) if link else None),
            link.parents if link else [],
            len(ancestry(compile_, number)) - 1,
            [part.id for part in compile_.folded_into(number)],
            erased.get(number, -1),
            successors(compile_, number, erased[number]) if number in erased else [],
            [place for member in family for place in layers.get(member, ())],
            -1 if (real := compile_.across_boundaries(number)) == number else real,
        ]

    return [row(number) for number in range(len(compile_.history))]
