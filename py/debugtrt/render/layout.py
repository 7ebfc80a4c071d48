"""Place the boxes of one group with Graphviz. It is given sizes and edges, never text."""

from __future__ import annotations

import importlib.util
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

# Width and height in pixels. Fixed sizes let all the layers of a model share one layout.
SIZES = {"op": (196, 54), "weight": (132, 34), "in": (120, 18), "out": (120, 18)}
MISSING = (
    "The HTML report needs pygraphviz. Install debugtrt's [report] extra, or run "
    "`pip install 'pygraphviz>=2'`."
)
_DPI = 72
# Columns for boxes with no edge, which would otherwise make one endless row.
_COLUMNS = 4
_Point = tuple[float, float]
_Edge = tuple[int, int]


class Shape(NamedTuple):
    kinds: tuple[str, ...]  # keys of SIZES
    edges: tuple[_Edge, ...]


class Placement(NamedTuple):
    """Rows and x only: the page works out y, since a row grows when a box in it opens."""

    boxes: list[tuple[str, int, int]]  # kind, row, x of the centre
    edges: list[tuple[int, int, list[int]]]  # tail, head, x in each row between them


def available() -> bool:
    return importlib.util.find_spec("pygraphviz") is not None


def lay_out(shape: Shape) -> Placement:
    import pygraphviz

    if not shape.kinds:
        return Placement([], [])
    trunks = _trunks(shape.edges)
    own = tuple(edge for edge in shape.edges if edge not in trunks)
    graph = pygraphviz.AGraph(string=_dot(Shape(shape.kinds, own)))
    graph.layout("dot")
    centres = [_point(graph.get_node(n).attr["pos"]) for n in range(len(shape.kinds))]
    levels = sorted({round(y) for _, y in centres}, reverse=True)
    rows = [levels.index(round(y)) for _, y in centres]
    edges = []
    for tail, head in shape.edges:
        end = trunks.get((tail, head), head)
        route = graph.get_edge(tail, end).attr["pos"] or ""
        line = [centres[tail], *map(_point, route.split()), centres[end]]
        crossed = levels[rows[tail] + 1 : rows[head]]
        edges.append((tail, head, [_x_at(line, y) for y in crossed]))
    places = zip(shape.kinds, rows, centres, strict=True)
    return Placement([(kind, row, round(x)) for kind, row, (x, _) in places], edges)


def _trunks(edges: Sequence[_Edge]) -> dict[_Edge, int]:
    """Map each edge that can branch off a longer edge from the same box to that edge's head.

    A mask that every layer takes is then drawn as one line down the side, and not as one line
    for each layer.
    """
    heads: defaultdict[int, list[int]] = defaultdict(list)
    for tail, head in edges:
        heads[tail].append(head)
    below: dict[int, set[int]] = {}
    for box in TopologicalSorter(dict(heads)).static_order():
        below[box] = {x for head in heads[box] for x in (head, *below[head])}
    trunks = {}
    for tail, head in edges:
        # Other edges must keep the head below the tail, and the trunk must pass its row.
        if any(head in below[other] for other in heads[tail]):
            later = [other for other in heads[tail] if other in below[head]]
            if later:
                trunks[tail, head] = min(later, key=lambda box: len(below[box]))
    return trunks


def _dot(shape: Shape) -> str:
    return "digraph {" + "\n".join(_statements(shape)) + "}"


def _statements(shape: Shape) -> Iterator[str]:
    yield "nodesep=0.2 ranksep=0.5 splines=polyline"
    yield 'node [shape=box fixedsize=true label=""] edge [dir=none]'
    for box, kind in enumerate(shape.kinds):
        # All boxes get the same height, so that no edge cuts the corner of a short box's row.
        yield f"{box} [width={SIZES[kind][0] / _DPI:.3f} height=0.75]"
    for kind, rank in (("in", "source"), ("out", "sink")):
        ports = [str(box) for box, k in enumerate(shape.kinds) if k == kind]
        if ports:
            yield f"{{rank={rank} {' '.join(ports)}}}"
    nearest = dict(sorted(shape.edges, reverse=True))
    for tail, head in shape.edges:
        # A heavy edge is kept straight, so the main line of the model runs down the page.
        main = shape.kinds[tail] == "op" and nearest[tail] == head
        yield f"{tail} -> {head} [weight={8 if main else 1}]"
    joined = {box for edge in shape.edges for box in edge}
    loose = [box for box in range(len(shape.kinds)) if box not in joined]
    for upper, lower in zip(loose, loose[_COLUMNS:], strict=False):
        yield f"{upper} -> {lower} [style=invis]"


def _point(text: str) -> _Point:
    x, y = text.split(",")
    return float(x), float(y)


def _x_at(line: list[_Point], y: float) -> int:
    for (x0, y0), (x1, y1) in pairwise(line):
        if y0 >= y > y1:
            return round(x0 + (x1 - x0) * (y0 - y) / (y0 - y1))
    return round(line[-1][0])
