"""What `query` knows about each node, as the rows that `page/types.d.ts` describes."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import Any

from ..format.from_core import SLOT, differences
from ..format.nodes import RecordedNode, call_of
from ..query.model import Compile
from ..query.node_names import NodeNames
from ..query.subjects import ids_by_line, ids_by_module, ids_by_op
from ..query.trace import (
    ancestry,
    descendants,
    history_rows,
    line_rows,
    placement,
    short_op,
    successors,
)
from .tables import Tables


def version_rows(compile_: Compile, tables: Tables) -> list[list[Any]]:
    known = NodeNames(compile_)
    # Whether `why` takes a name to mean a node: 1 if asked for directly, 2 also in a message.
    meant = {
        (node.id, name): level
        for name in known.bearers
        for level, find in ((1, known.asked), (2, known.in_message))
        for node in find(name)
    }
    text, stack = tables.text, cache(tables.stack)

    def row(node: RecordedNode, versions: list[RecordedNode]) -> list[Any]:
        # Versions that `diff` finds equal share a number, so any two stages can be compared.
        look = next(
            place
            for place, other in enumerate(versions)
            if other is node or not differences(other, node, compile_.across_boundaries)
        )
        call = call_of(node, [SLOT] * len(node.inputs))
        names = map(text, (node.name, node.op, short_op(node), call, node.value))
        origin = text(node.module or None), tables.line(node.source)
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


def lineage_rows(compile_: Compile, erased: dict[int, int]) -> list[list[Any]]:
    """`erased` gives the index of the stage that erased each node."""
    layers: defaultdict[int, list[int]] = defaultdict(list)
    for place, layer in enumerate(x for s in compile_.stages for x in s.layers):
        layers[layer.node].append(place)

    def row(number: int) -> list[Any]:
        link = compile_.links.get(number)
        family = descendants(compile_, number) if layers else ()
        return [
            link.parents if link else [],
            len(ancestry(compile_, number)) - 1,
            erased.get(number, -1),
            successors(compile_, number, erased[number]) if number in erased else [],
            [place for member in family for place in layers.get(member, ())],
            -1 if (real := compile_.across_boundaries(number)) == number else real,
        ]

    return [row(number) for number in range(len(compile_.history))]


def answer_rows(
    compile_: Compile, erased: dict[int, int], tables: Tables
) -> list[list[list[int]]]:
    """What `why` says of each node: its code, where it runs, and its history."""
    paths = {
        node.id: path
        for last in compile_.stages[-1:]
        for path in last.graphs
        for node in compile_.graph(last, path)
    }
    report = compile_.report
    fallbacks = {f.node: f for f in reversed(report.fallbacks)} if report else {}
    code: dict[tuple[Any, ...], list[int]] = {}  # many nodes share a line

    def row(node: RecordedNode) -> list[list[int]]:
        if (place := (node.stack, node.source, node.module)) not in code:
            code[place] = tables.rows(line_rows(compile_, node))
        _, runs_in = placement(fallbacks.get(node.name), paths.get(node.id))
        end = compile_.stages[erased[node.id]] if node.id in erased else None
        history = history_rows(compile_, node.id, end)
        return [code[place], tables.rows([("runs in", runs_in)]), tables.rows(history)]

    return [row(versions[-1]) for versions in compile_.history]


def subjects(compile_: Compile, tables: Tables) -> dict[str, list[int]]:
    """The keys of the lines, modules and ops that `why` has an answer for."""
    lines = ids_by_line(compile_)
    return {
        "line": [n for n, row in enumerate(tables.sources) if tuple(row[:2]) in lines],
        "module": [tables.text(path) for path in ids_by_module(compile_) if path],
        "op": list(map(tables.text, ids_by_op(compile_))),
    }
