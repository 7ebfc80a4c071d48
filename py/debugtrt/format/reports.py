"""Read a recorded partition report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.partitions import PartitionReport, causes_of, worth_trying
from .checking import checked


def read_report(data: Mapping[str, Any]) -> PartitionReport:
    """Raises as `checking.check` does. An older report gains what follows from its facts."""
    report = checked(PartitionReport.from_dict(data))
    if "tensorrt_share" in data:
        return report
    reasons = {fallback.node: fallback.reason for fallback in report.fallbacks}
    fallbacks = []
    for fallback in report.fallbacks:
        verb, _, node = (fallback.detail or "").partition(" ")
        unpacks = verb == "unpacks" and reasons.get(node) == fallback.reason
        fallbacks.append(replace(fallback, unpacks=node) if unpacks else fallback)
    report = replace(
        report, fallbacks=fallbacks, causes=causes_of(report.segments, fallbacks)
    )
    return replace(report, advice=worth_trying(report))
