"""The partition report as data: how a graph splits between TensorRT and PyTorch, and why.

Values are text such as `x: (1, 3)@float32`, and coverage is in percent.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Segment:
    name: str
    runs_in: str  # "tensorrt" or "torch"
    ops: int
    inputs: list[str]
    outputs: list[str]
    # The size of the tensors that earlier segments hand it, or None if it is not known.
    bytes_in: int | None = None
    bytes_vary: bool = False  # sizes are dynamic, and `bytes_in` is for the largest


@dataclass(frozen=True)
class Fallback:
    """A node that was left to PyTorch."""

    node: str
    op: str
    reason: str
    detail: str | None  # such as the validator that rejected the node
    module: str | None
    source: str | None
    segment: str
    unpacks: str | None = None  # for a getitem: the fallback whose result it unpacks


@dataclass(frozen=True)
class Cause:
    """The fallbacks of one op and reason, and the gaps between engines that they are in."""

    op: str
    reason: str
    nodes: int
    splits: int
    getitems: int = 0  # how many getitem nodes unpack those nodes


@dataclass(frozen=True)
class Advice:
    """What compiling again with this `min_block_size` gives."""

    min_block_size: int
    engines: int
    coverage: float  # the share of all ops that then run in TensorRT
    present: bool = False  # whether this compile has that value


@dataclass(frozen=True)
class Setting:
    """A compile option, as text."""

    name: str
    value: str
    default: bool


@dataclass(frozen=True)
class PartitionReport:
    total_ops: int
    supported_ops: int
    coverage: float  # the share of ops that are supported, wherever they end up
    engines: int
    inputs: list[str]
    outputs: str
    segments: list[Segment]  # in execution order
    fallbacks: list[Fallback]
    causes: list[Cause]  # those that split the most engines come first
    advice: list[Advice]
    notes: list[str]
    settings: list[Setting]

    @property
    def tensorrt_ops(self) -> int:
        return sum(s.ops for s in self.segments if s.runs_in == "tensorrt")

    @property
    def tensorrt_share(self) -> float:
        """The share of all ops that run in TensorRT."""
        return percent(self.tensorrt_ops, self.total_ops)

    @property
    def min_block_size(self) -> int:
        values = (s.value for s in self.settings if s.name == "min_block_size")
        return int(value) if (value := next(values, "")).isdecimal() else 0


def percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 2) if whole else 0.0


def causes_of(
    segments: Sequence[Segment], fallbacks: Sequence[Fallback]
) -> list[Cause]:
    engines = [i for i, segment in enumerate(segments) if segment.runs_in == "tensorrt"]
    between = {s.name for s in segments[engines[0] : engines[-1]]} if engines else set()
    keys: dict[str | None, tuple[str, str]] = {}
    nodes: Counter[tuple[str, str]] = Counter()
    getitems: Counter[tuple[str, str]] = Counter()
    gaps: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for node in fallbacks:
        key = keys[node.node] = keys.get(node.unpacks, (node.op, node.reason))
        (getitems if node.unpacks else nodes)[key] += 1
        # A block is too small because of a split; it does not make one.
        if node.segment in between and node.reason != "block_too_small":
            gaps[key].add(node.segment)
    causes = [Cause(*key, nodes[key], len(gaps[key]), getitems[key]) for key in nodes]
    return sorted(causes, key=lambda cause: (-cause.splits, -cause.nodes))


def worth_trying(report: PartitionReport) -> list[Advice]:
    """The present split, and those of `report.advice` that gain something over it."""
    now = Advice(report.min_block_size, report.engines, report.tensorrt_share, True)
    advice = [now] if report.advice and now.engines else []
    for other in report.advice:
        # Fewer engines are no gain if most of their work goes back to PyTorch.
        fewer = other.engines < now.engines and other.coverage > now.coverage / 2
        if fewer or other.coverage > now.coverage:
            advice.append(other)
    return sorted(advice, key=lambda one: -one.min_block_size)
