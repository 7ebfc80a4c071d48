"""Put what Dynamo did with a function into words."""

from __future__ import annotations

import re
from collections.abc import Iterable
from traceback import FrameSummary

import torch
from torch._dynamo import exc

from ..format.from_core import SourceLine
from ..format.runs import EAGER, LIMIT, RAISED, TRACED, DynamoReason, Trace
from ..graphs.hook_api import is_library_file, lines_in
from .attempts import TraceAttempt
from .plain_data import outside_text
from .titles import calling_line, function_of, line_at, qualified_name

_LIMIT_REACHED = "recompile limit exceeded"
_MAX_REASON = 2000
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_FRACTION = r"(?<![\w.])-?\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)"
_VALUE = re.compile(
    rf"(?P<kept>(?<=[\w\])])\[(?:{_QUOTED}|-?\d+)\])|(?P<str>{_QUOTED})|{_FRACTION}"
    r"|(?P<int>(?<![\w.])-?\d+)",
    re.S,
)
_SIZES = re.compile(r"\.(size|stride|storage_offset)\(|len\(")


def describe_attempt(attempt: TraceAttempt) -> Trace:
    """The attempt as a `Trace`. Call it while the traced function's caller is on the stack."""
    _, source, resumed = function_of(attempt)
    error, guards = attempt.error, attempt.failed_guards
    return Trace(
        started=attempt.started.isoformat(),
        function=qualified_name(attempt),
        source=source,
        resumed=resumed,
        caller=calling_line(),
        outcome=_outcome(attempt),
        compiles=[],
        # Dynamo logs the reason for giving up as a break too, and does not count it as one.
        breaks=[_of_error(found) for found in attempt.breaks if found is not error],
        recompile=_of_guard(guards[0]) if guards else None,
        stopped=None if error is None else _of_error(error),
    )


def _outcome(attempt: TraceAttempt) -> str:
    error = attempt.error
    if error is None:
        return TRACED
    forgiven = torch._dynamo.config.suppress_errors or isinstance(
        error, (exc.Unsupported, exc.UserError)
    )
    is_exit = not isinstance(error, Exception)  # SystemExit, or Ctrl-C
    fatal = is_exit or isinstance(error, exc.UncapturedHigherOrderOpError)
    if attempt.breaks_are_errors or fatal or not forgiven:
        return RAISED
    return LIMIT if _LIMIT_REACHED in str(getattr(error, "gb_type", "")) else EAGER


def _of_error(error: BaseException) -> DynamoReason:
    """Dynamo's messages are a title, and then indented parts such as `Hint: ...`."""
    message = outside_text(getattr(error, "msg", error)).strip()

    def part(label: str) -> str | None:
        found = re.search(
            rf"^ +{label}: (.*?)(?=\n +Hint:|\n\n|\Z)", message, re.M | re.S
        )
        return _one_line(found[1]) if found else None

    return DynamoReason(
        _one_line(message.partition("\n")[0]) or type(error).__name__,
        part("Explanation"),
        part("Hint"),
        _outside_torch(getattr(error, "real_stack", None) or ()),
    )


def _of_guard(failure: str) -> DynamoReason:
    """Parse a guard such as `0/0: x.size()[0] == 4  # remark`, which a stack may follow."""
    guard, _, stack = outside_text(failure).partition("\nUser stack trace:")
    guard = _without_inputs(re.sub(r"^\S+/\d+: ", "", guard))
    text, _, remark = guard.partition("  # ")
    lines = [line_at(found.file, found.line) for found in lines_in(stack)]
    # With a stack, the remark only quotes its last line.
    return DynamoReason(
        _one_line(text), None if lines else _one_line(remark) or None, stack=lines
    )


def _without_inputs(guard: str) -> str:
    """Hide the input values that a guard quotes, as in `prompt == 'Dear Ann'`.

    Sizes are kept, as are the key in `d['key']` and Dynamo's remark.
    """
    condition, hash_, remark = guard.partition("  # ")
    is_about_sizes = _SIZES.search(condition)

    def hide(found: re.Match[str]) -> str:
        if found["kept"] or (found["int"] and is_about_sizes):
            return found[0]
        return "<str>" if found["str"] else "<int>" if found["int"] else "<float>"

    # Such a guard quotes only a tensor's name and its form.
    if not condition.startswith("tensor '"):
        condition = _VALUE.sub(hide, condition)
    return condition + hash_ + remark


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_MAX_REASON]


def _outside_torch(frames: Iterable[FrameSummary]) -> list[SourceLine]:
    own = (frame for frame in frames if not is_library_file(frame.filename))
    return [line_at(frame.filename, frame.lineno or 0) for frame in own]
