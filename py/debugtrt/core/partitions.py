"""The partition report as data: how a graph splits between TensorRT and PyTorch, and why.

Needs no torch. Values are text such as `x: (1, 3)@float32`, and coverage is in percent.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Segment:
    name: str
    runs_in: str  # "tensorrt" or "torch"
    ops: int
    inputs: list[str]
    outputs: list[str]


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


@dataclass(frozen=True)
class Cause:
    """The fallbacks of one op and reason, and the gaps between engines that they are in."""

    op: str
    reason: str
    nodes: int
    splits: int


@dataclass(frozen=True)
class Advice:
    """What compiling again with this `min_block_size` gives."""

    min_block_size: int
    engines: int
    coverage: float  # the share of all ops that then run in TensorRT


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
    causes: list[Cause]  # those that split the most first
    advice: list[Advice]
    notes: list[str]
    settings: list[Setting]

    def to_dict(self) -> dict[str, Any]:
        data = dict(vars(self))
        for key in _PARTS:
            data[key] = [dict(vars(item)) for item in data[key]]
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> PartitionReport:
        parts = {
            key: [kind(**item) for item in data[key]] for key, kind in _PARTS.items()
        }
        return cls(**{**data, **parts})


_PARTS: dict[str, type] = {
    "segments": Segment,
    "fallbacks": Fallback,
    "causes": Cause,
    "advice": Advice,
    "settings": Setting,
}


def percent(part: int, whole: int) -> float:
    return round(100 * part / whole, 2) if whole else 0.0
