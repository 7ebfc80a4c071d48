"""The data for the `compare` page: the command's own lines, and what each line links to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

from ..query.overview import compare_text
from ..query.overview.graphs import Item, is_op
from ..query.overview.ops import pair_ops
from ..query.recording import Recording
from .findings import IdsByName


def comparison_sheet(before: Recording, after: Recording) -> dict[str, Any]:
    found = before.compare(after)
    pairs = [_pair(graph, before, after) for graph in found["graphs"]]
    spots = _Spots((before, after), pairs)
    sections: dict[str, list[Any]] = {
        title: [[line, None] for line in lines]
        for title, lines in compare_text.comparison_sections(found, list).items()
    }
    for title, rows in compare_text.placed_sections(found).items():
        sections[title] = [[line, spots.of(items[0])] for line, items in rows]
    for fallback in found["fallbacks"]:
        if fallback["in_tensorrt_otherwise"]:
            spots.mark_as_moved(fallback)
    return {
        **{key: found[key] for key in ("headline", "notes")},
        "sections": list(sections.items()),
        "pairs": pairs,
    }


class _Spots:
    """Finds the fallbacks, layers and engines that changed in the pairs of graphs."""

    def __init__(
        self, recordings: tuple[Recording, Recording], pairs: list[Item]
    ) -> None:
        self._recordings, self._pairs = recordings, pairs
        self._places = {
            (side, number): place
            for place, pair in enumerate(pairs)
            for side, number in enumerate(pair["compiles"])
        }
        self._names = cache(lambda side, n: IdsByName(recordings[side].compile(n)))
        self._twins = cache(
            lambda place, side: {ids[side]: ids for ids in pairs[place]["twins"]}
        )

    def of(self, item: Item) -> Item | None:
        """A `Spot` of `page/types.d.ts`. An engine leads to its first op."""
        side = int(item["change"] != "removed")
        if (place := self._places.get((side, item["compile"]))) is None:
            return None
        compile_ = self._recordings[side].compile(item["compile"])
        stages, stage = [*self._pairs[place]["lowered"]], compile_.stages[-1]
        if "node" in item:
            key = self._names(side, compile_.number).find_op(item["node"], stage)
        else:
            ops = filter(
                is_op, compile_.graph(stage, item["name"]) or compile_.graph(stage)
            )
            key = next((node.id for node in ops), None)
        if "node" not in item or stages[side] is None:
            stages[side] = stage.index
        choice = None if key is None else {"kind": "node", "key": key}
        return {"pair": place, "stages": stages, "side": side, "choice": choice}

    def mark_as_moved(self, fallback: Item) -> None:
        """Mark an op that runs in PyTorch on one side and in TensorRT on the other."""
        if (spot := self.of(fallback)) and spot["choice"]:
            place, side, key = spot["pair"], spot["side"], spot["choice"]["key"]
            alone = [None, key] if side else [key, None]
            self._pairs[place]["moved"].append(self._twins(place, side).get(key, alone))


def _pair(graph: Item, before: Recording, after: Recording) -> Item:
    """A pair of graphs. Each two-item list is [first, second], with None for a missing side."""

    def sides(item: Item) -> list[Any]:
        return [item["before"], item["after"]]

    def changes(stage: Item) -> Iterator[Item]:
        ops = [op for op in graph["ops"] if op["stage"].items() <= stage.items()]
        for line, group in compare_text.op_lines(ops):
            yield {"line": line, "nodes": [sides(op["ids"]) for op in group]}

    compiles = [side and side["compile"] for side in sides(graph)]
    lowered = sides(graph["lowered"] or {"before": None, "after": None})
    twins = []
    if None not in lowered:
        old, new = before.compile(compiles[0]), after.compile(compiles[1])
        paired = pair_ops(old, old.stages[lowered[0]], new, new.stages[lowered[1]])
        twins = [[a.id, b.id] for a, b in paired.pairs]
    heading = next(compare_text.graph_lines(graph), None)
    name = compare_text.graph_name(graph["after"] or graph["before"])
    return {
        "compiles": compiles,
        "heading": heading or [f"{name}: the same", "dim"],
        "differs": heading is not None,
        "lowered": lowered,
        "parting": graph["parts_at"] and sides(graph["parts_at"]),
        "twins": twins,
        "moved": [],
        "stages": [
            {
                "name": compare_text.stage_name(stage),
                "stages": sides(stage),
                "changes": list(changes(stage)),
            }
            for stage in graph["stages"]
        ],
    }
