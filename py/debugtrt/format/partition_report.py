"""The partition report, as hooks get it and as recordings store it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..core import partitions
from ..core.partitions import Advice, Cause, Fallback, Segment, Setting


@dataclass(frozen=True)
class PartitionReport(partitions.PartitionReport):
    def to_dict(self) -> dict[str, Any]:
        data = {"tensorrt_share": self.tensorrt_share, **vars(self)}
        data["tensorrt_ops"] = self.tensorrt_ops
        for key in _PARTS:
            data[key] = [dict(vars(item)) for item in data[key]]
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> PartitionReport:
        parts = {
            key: [_made(kind, item) for item in data[key]]
            for key, kind in _PARTS.items()
        }
        report: PartitionReport = _made(cls, {**data, **parts})
        return report


_PARTS: dict[str, type] = {
    "segments": Segment,
    "fallbacks": Fallback,
    "causes": Cause,
    "advice": Advice,
    "settings": Setting,
}


def _made(kind: Any, data: Mapping[str, Any]) -> Any:
    return kind(**{key: data[key] for key in kind.__dataclass_fields__ if key in data})
