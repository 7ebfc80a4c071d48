"""Dynamo's traces, as they are read back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..format.checking import checked, require
from ..format.records import from_fields
from ..format.traces import Trace, TracesHeader
from .decoder import Record, format_of


@dataclass(frozen=True)
class TraceLog(TracesHeader):
    """One process's traces, oldest first."""

    file: Path
    traces: list[Trace] = field(default_factory=list, repr=False)
    is_cut_short: bool = False  # its last trace is lost


class TraceDecoder:
    """A `Decoder` for a file of traces."""

    def __init__(self, file: Path, first: Record) -> None:
        format_of(file, first)
        require(first["type"] == "dynamo")
        header = checked(from_fields(TracesHeader, first))
        self.result = TraceLog(file=file, **vars(header))

    def add(self, record: Record) -> None:
        if record["type"] == "trace":
            self.result.traces.append(Trace.from_dict(record))
