"""What `query` knows about each node, as the rows that `page/types.d.ts` describes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from ..format.from_core import SourceLine, differences
from ..format.nodes import RecordedNode
from ..query.model import Compile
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


def version_rows(
    compile_: Compile, text: Numbering[str], sources: Numbering[SourceLine]
) -> list[list[Any]]:
    def row(node: RecordedNode, versions: list[RecordedNode]) -> list[Any]:
        # Versions that `diff` finds equal share a number, so any two stages can be compared.
        look = next(
            place
            for place, other in enumerate(versions)
            if other is node or not differences(other, node, compile_.across_boundaries)
        )
        names = map(text, (node.name, node.op, short_op(node), node.args, node.value))
        origin = text(node.module or None), sources(node.source)
        return [node.stage, *names, *origin, node.inputs, look]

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
        ]

    return [row(number) for number in range(len(compile_.history))]
