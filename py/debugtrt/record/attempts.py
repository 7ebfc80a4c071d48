"""What a Recorder is told outside a compile's stages, where hooks get no event.

`attach/` imports this while Torch-TensorRT is still being imported, so it imports no more of
debugtrt.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime, timezone
from types import CodeType
from typing import Any


@dataclass(frozen=True)
class EarlyFailure:
    step: str  # "export" or "inputs"
    error: BaseException
    args: Sequence[Any]  # the model's inputs, as the user gave them
    kwargs: Mapping[str, Any]


@dataclass
class TraceAttempt:
    """What happened while Dynamo traced one function."""

    code: CodeType
    variables: Mapping[str, Any]
    started: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    breaks: list[Exception] = field(default_factory=list)
    # The guards that failed, starting with those of the newest compiled version.
    failed_guards: list[str] = field(default_factory=list)
    error: BaseException | None = None
    breaks_are_errors: bool = False  # as with fullgraph=True
    files: dict[Any, list[str]] = field(default_factory=dict)  # by the recorder


ATTEMPT: ContextVar[TraceAttempt | None] = ContextVar("trace_attempt", default=None)


def current_attempt() -> TraceAttempt | None:
    return ATTEMPT.get()


def note_compile(recorder: object, file: str) -> None:
    """`recorder` has begun a file, which belongs to the trace under way, if there is one."""
    if (attempt := ATTEMPT.get()) is not None:
        attempt.files.setdefault(recorder, []).append(file)
