"""What a run records outside its compiles. See docsrc/recording_format.rst.

These records go into logs. `debugtrt run` keeps one for the run's start and end. Each process
keeps another for Dynamo's traces, many of which give no graph, and so no compile.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .checking import checked, require
from .from_core import SourceLine
from .records import from_fields

# The kinds of log.
RUN_LOG, DYNAMO_LOG, CALL_LOG = "run", "dynamo", "calls"

# How far a compile has come.
RUNNING, COMPILED, FAILED = "running", "compiled", "failed"

# How a trace ended.
TRACED = "traced"
EAGER = "eager"  # Dynamo gave up, and the function runs as plain Python
LIMIT = "limit"  # Dynamo gave up because the function was recompiled too often
RAISED = "raised"  # the program got an exception


@dataclass(frozen=True)
class LogHeader:
    """The first line of a log. All but `type` are as in a `CompileHeader`."""

    type: str
    started: str
    run: str
    rank: str | None
    process: int


@dataclass(frozen=True)
class RunEnd:
    """`"type": "end"`, the last line of the log of a `debugtrt run`."""

    failure: str | None = None  # how the program failed, such as "exited with status 3"
    refusal: str | None = None  # why the program could not be run as asked
    # The Python stack, if a signal killed the program.
    stack: list[str] = field(default_factory=list)
    # The state of each compile whose file stops short or is missing, by that file's name.
    unrecorded: dict[str, str] = field(default_factory=dict)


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
    source: SourceLine  # where the function starts, or resumes
    resumed: bool
    caller: SourceLine | None  # the innermost line of the user's that was running
    outcome: str
    compiles: list[str]  # the file names of the compiles that this trace led to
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
