"""`why`, for a run in which Dynamo raised. There is then no compile to ask."""

from __future__ import annotations

from dataclasses import replace

from ...format.traces import RAISED
from ..runs import RecordedRun, troubles
from ..trace import Answer, Rows
from .changes import RunFacts
from .graphs import Item


def explain_tracing(run: RecordedRun) -> Answer | None:
    """With whatever went wrong in the run's compiles after it. None if nothing raised."""
    if not any(trace.outcome == RAISED for trace in run.traces):
        return None
    raised = [_answer(e) for e in RunFacts(run).events if e["kind"] == RAISED]
    if not raised:  # it only passed on a compile's failure
        return None
    return replace(raised[0], others=[*raised[1:], *troubles(run.compiles)])


def _answer(event: Item) -> Answer:
    rows: Rows = [
        ("your code", event["user_source"]),
        ("raised for", f"{event['source']}   {event['code']}"),
        ("Dynamo", event["explanation"]),
        ("Dynamo", event["hint"]),
    ]
    headline = f"Tracing {event['function']} failed: {event['reason']}"
    return Answer("failure", headline, rows, {"compile": None, "tracing": event})
