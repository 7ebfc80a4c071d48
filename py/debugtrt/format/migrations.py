"""Bring the records of older formats up to the present one, as they are read."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.partitions import PartitionReport, causes_of, worth_trying
from .checking import checked, require
from .records import FORMAT
from .remedy import Remedy

Record = dict[str, Any]

# Spelled out, since they must stay as they are whatever the present format gains.
_FORMAT_1_COLUMNS = {
    "sources": "file line text",
    "nodes": "id name op target args inputs value module source",
    "links": "node how parents",
    "layers": "node name type shapes dtypes",
}


def _from_format_1(record: Record) -> None:
    """Its rows had fixed columns, and an error's workaround was Python text."""
    if record["type"] == "compile":
        record["columns"] = {k: names.split() for k, names in _FORMAT_1_COLUMNS.items()}
    elif "error" in record:
        text = record["error"].pop("way_round")
        found = re.fullmatch(r'torch_executed_ops=\{"(.*)"\}', text or "")
        require(found or text is None)
        record["error"]["remedy"] = found and Remedy.excluding(found[1]).to_dict()


def _from_format_2(record: Record) -> None:
    """A partition report counted each `getitem` as a cause, and gave advice that gains nothing."""
    if "report" not in record:
        return
    report = checked(PartitionReport.from_dict(record["report"]))
    reasons = {fallback.node: fallback.reason for fallback in report.fallbacks}
    fallbacks = []
    for fallback in report.fallbacks:
        verb, _, node = (fallback.detail or "").partition(" ")
        unpacks = verb == "unpacks" and reasons.get(node) == fallback.reason
        fallbacks.append(replace(fallback, unpacks=node) if unpacks else fallback)
    causes = causes_of(report.segments, fallbacks)
    report = replace(report, fallbacks=fallbacks, causes=causes)
    record["report"] = replace(report, advice=worth_trying(report)).to_dict()


_STEPS: dict[int, Callable[[Record], None]] = {1: _from_format_1, 2: _from_format_2}


def migrate(record: Record, version: int) -> None:
    """Edit `record`, of format `version`. Raises as `checking.check` does if it is corrupt."""
    for step in range(version, FORMAT):
        _STEPS[step](record)
