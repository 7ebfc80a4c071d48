"""Bring the records of older formats up to the present one, as they are read."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from ..core.partitions import causes_of, worth_trying
from .checking import checked, require
from .findings import FAULT_KINDS
from .partition_report import PartitionReport
from .remedy import Remedy

Record = dict[str, Any]

# Written out here, since these must not change when the present format gains columns.
_FORMAT_1_COLUMNS = {
    "sources": "file line text",
    "nodes": "id name op target args inputs value module source",
    "links": "node how parents",
    "layers": "node name type shapes dtypes",
}


def _from_format_1(record: Record) -> None:
    """In format 1, rows had fixed columns, and an error's workaround was Python text."""
    if "findings" in record:  # format 1 kept whatever a hook had appended
        record["findings"] = [
            found if type(found) is dict else {"message": str(found)}
            for found in record["findings"]
        ]
    if record["type"] == "compile":
        record["columns"] = {k: names.split() for k, names in _FORMAT_1_COLUMNS.items()}
    elif "error" in record:
        text = record["error"].pop("way_round")
        found = re.fullmatch(r'torch_executed_ops=\{"(.*)"\}', text or "")
        require(found or text is None)
        record["error"]["remedy"] = found and Remedy.excluding(found[1]).to_dict()


def _from_format_2(record: Record) -> None:
    """In format 2, a partition report counted each `getitem` as a cause, and gave idle advice."""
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


def _header_from_format_3(header: Record) -> None:
    """In format 3, a compile's title and its graph break were each a single string."""
    title, said = header.pop("title", None), header.pop("graph_break", None)
    if title is not None:
        titled = re.fullmatch(r"(.*) \((.*)\)", title)
        header["function"], header["source"] = (
            titled.groups() if titled else (title, None)
        )
    if said is not None:
        placed = re.fullmatch(r"(.+?:\d+): (.*)", said, re.S)
        header["break_source"], header["break_reason"] = (
            placed.groups() if placed else (None, said)
        )
        header["from_dynamo"] = True


def _stage_from_format_3(stage: Record, previous: Record | None) -> None:
    """Format 3 did not state which checks ran, or that Dynamo began the compile, so infer both.

    It also wrote a hook's error as a repeat of the stage. `previous` is the record on the line
    before.
    """
    if stage["name"] == "repair_input_aliasing" and stage["index"] < 3:
        stage["from_dynamo"] = True
    for finding in stage.get("findings", ()):
        kind = finding.get("kind")
        if kind in FAULT_KINDS or (kind == "summary" and "faults" in finding):
            stage.setdefault("checks", []).append("Verify")
        elif kind in ("summary", "precision"):
            stage.setdefault("checks", []).append("CheckPrecision")

    by_hook = ("GraphHookError", "VerificationError")
    if (
        "error" in stage
        and stage["error"]["type"] in by_hook
        and not stage.get("nodes")
        and previous is not None
        and previous["type"] == "stage"
        and all(stage[key] == previous[key] for key in ("phase", "name", "graph_path"))
    ):
        stage["type"] = "error"


def _sizes_from_text(stage: Record) -> None:
    """Older recordings state the ranges of dynamic sizes only in the report's text."""
    text = " ".join(stage["report"]["inputs"])
    found = set(re.findall(r"\(min=(\d{1,19}), max=(\d{1,19})\)", text))
    stage["sizes"] = sorted([int(least), int(most)] for least, most in found)


class Migration:
    """Edits the records of one file of format `version` in place. Call it on each, in order.

    A corrupt record raises as `checking.check` does.
    """

    def __init__(self, version: int) -> None:
        self._version = version
        self._previous: Record | None = None

    def __call__(self, record: Record) -> None:
        if self._version <= 1:
            _from_format_1(record)
        if self._version <= 2:
            _from_format_2(record)
        if self._version <= 4 and "report" in record:
            _sizes_from_text(record)
        if self._version <= 3:
            if record["type"] == "compile":
                _header_from_format_3(record)
            elif record["type"] == "stage":
                _stage_from_format_3(record, self._previous)
            self._previous = record
