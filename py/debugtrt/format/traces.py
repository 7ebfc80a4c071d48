"""What Dynamo did with each function under torch.compile. See docsrc/recording_format.rst.

Dynamo traces one function at a time. Many a trace gives no graph, and so no compile, which is
why traces have a file of their own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .checking import checked, require
from .from_core import SourceLine
from .records import from_fields

# Not .jsonl: each file of that name is a compile, to every release.
TRACES_SUFFIX = ".ndjson"

# How a trace ended.
TRACED = "traced"
EAGER = "eager"  # Dynamo gave up, and the function runs as plain Python
LIMIT = "limit"  # the same, because it was recompiled too often
RAISED = "raised"  # the program got an exception


@dataclass(frozen=True)
class TracesHeader:
    """`"type": "dynamo"`, the first line. The fields are those of a `CompileHeader`."""

    started: str
    run: str
    rank: str | None
    process: int


@dataclass(frozen=True)
class DynamoReason:
    """Dynamo's own words for a graph break, a recompile or giving up."""

    text: str
    explanation: str | None = None
    hint: str | None = None
    stack: list[SourceLine] = field(default_factory=list)  # outermost first

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> DynamoReason:
        return from_fields(cls, {**data, "stack": list(map(_line, data["stack"]))})


@dataclass(frozen=True)
class Trace:
    """`"type": "trace"`: one function, or the rest of one after a graph break."""

    started: str
    function: str
    source: SourceLine  # where it starts, or resumes
    resumed: bool
    caller: SourceLine | None  # the innermost line of the user's that was running
    outcome: str
    compiles: list[str]  # the names of their files
    breaks: list[DynamoReason]
    recompile: DynamoReason | None  # the guard that failed
    stopped: DynamoReason | None  # the reason for any outcome but TRACED

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "breaks": list(map(vars, self.breaks)),
            "recompile": self.recompile and vars(self.recompile),
            "stopped": self.stopped and vars(self.stopped),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Trace:
        parts = {
            "source": _line(data["source"]),
            "caller": _optional(_line, data["caller"]),
            "breaks": list(map(DynamoReason.from_dict, data["breaks"])),
            "recompile": _optional(DynamoReason.from_dict, data["recompile"]),
            "stopped": _optional(DynamoReason.from_dict, data["stopped"]),
        }
        trace = checked(from_fields(cls, {**data, **parts}))
        require((trace.stopped is None) == (trace.outcome == TRACED))
        return trace


def _line(row: list[Any]) -> SourceLine:
    return checked(SourceLine(*row))


def _optional(read: Any, data: object) -> Any:
    return None if data is None else read(data)
