"""How many engines would go if some ops ran in TensorRT.

An op saves nothing by itself if another op lies in the same gap between two engines. So the
recorded graph is split again, by the rule of upstream's fast partitioner: keep taking ready
nodes for the same side (TensorRT or PyTorch), and change sides when there are none.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from .graphs import CompiledGraph

TOO_SMALL = "block_too_small"
Cause = tuple[str, str]  # an op, and the reason that it is left to PyTorch
_MOST_TRIED = 24  # sets of causes; each takes a walk over the graph


class Saving(NamedTuple):
    causes: frozenset[Cause]
    engines: int  # how many fewer engines there would be


def savings_of(graph: CompiledGraph) -> list[Saving]:
    """The saving of each cause that saves engines alone, and of each group that does so together.

    The list is empty if the rule does not reproduce the split that this compile really had.
    """
    report = graph.compile.report
    settings = {name: value for name, value, _ in graph.compile.settings}
    if (
        report is None
        or report.engines < 2
        or settings.get("use_fast_partitioner") == "False"
    ):
        return []
    cause_of: dict[str | None, Cause] = {}
    gaps: defaultdict[str, set[Cause]] = defaultdict(set)
    for node in (f for f in report.fallbacks if f.reason != TOO_SMALL):
        own = node.op.removeprefix("torch.ops."), node.reason
        cause_of[node.node] = cause_of.get(node.unpacks, own)
        gaps[node.segment].add(cause_of[node.node])

    def sizes_without(mended: Collection[Cause]) -> list[int]:
        outside = {name for name, cause in cause_of.items() if cause not in mended}
        return [
            size for size in _blocks(graph, outside) if size >= report.min_block_size
        ]

    if sizes_without(()) != [s.ops for s in report.segments if s.runs_in == "tensorrt"]:
        return []
    groups = Counter(map(frozenset, gaps.values()))
    alone = Counter(frozenset([cause]) for causes in gaps.values() for cause in causes)
    tried = [causes for causes, _ in (groups + alone).most_common(_MOST_TRIED)]
    saved = {causes: report.engines - len(sizes_without(causes)) for causes in tried}
    found = [
        Saving(causes, count)
        for causes, count in saved.items()
        if count > max([0, *(other for part, other in saved.items() if part < causes)])
    ]
    return sorted(found, key=lambda saving: -saving.engines / len(saving.causes))


def _blocks(graph: CompiledGraph, outside: Collection[str | None]) -> list[int]:
    """The number of ops in each block for TensorRT, in order."""
    nodes = [
        n
        for n in graph.compile.graph(graph.lowering[-1], "")
        if n.op.startswith("call_")
    ]
    ops = {node.id for node in nodes}
    starts_outside = any(n.name in outside and ops.isdisjoint(n.inputs) for n in nodes)
    # Blocks for PyTorch have the odd numbers.
    first, block_of = int(starts_outside), dict[int, int]()
    for node in nodes:
        earliest = max(
            (block_of.get(used, first) for used in node.inputs), default=first
        )
        block_of[node.id] = earliest + (earliest + (node.name in outside)) % 2
    sizes = Counter(block_of.values())
    return [sizes[block] for block in sorted(sizes) if block % 2 == 0]
