"""What happens between the graphs of a run: breaks, recompiles, and functions left eager."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator

from ...format.call_stacks import users_line
from ...format.runs import LIMIT, DynamoReason, Trace
from ..runs import RecordedRun
from .graphs import BREAK, GRAPH, RECOMPILE, CompiledGraph, Item

# Matches the values in a guard's text, which are ignored when guards are compared. A number in
# a name or an index is not such a value.
_GUARDED_VALUE = re.compile(r"(?<== )'[^']*'|(?<![\w\[])(?<!at index )\d+")


def events_of(run: RecordedRun, graphs: list[CompiledGraph]) -> list[Item]:
    """The graphs and what lies between them, in order. Each has a `kind`."""
    by_file = {graph.compile.file.name: graph for graph in graphs}
    timed = [(t.started, list(_of_trace(t, by_file))) for t in run.traces]
    alone = (graph for graph in graphs if graph.trace is None)
    timed += [(graph.compile.started, list(_without_trace(graph))) for graph in alone]
    timed.sort(key=lambda pair: pair[0])
    return [event for _, events in timed for event in events]


def grouped(events: Iterable[Item], by_call: bool = False) -> list[Item]:
    """The first of each set of repeats, with their `count` and `compiles`.

    With `by_call`, breaks at one line of a helper are repeats only if the same line called the
    helper. Graphs that were recompiled for different guards are not repeats.
    """
    groups: dict[Hashable, list[Item]] = {}
    first_guards: dict[Hashable, str] = {}
    for event in events:
        identity = _identity(event)
        apart = event["call_source"] if by_call and event["kind"] == BREAK else None
        if reason := event.get("recompiled_for"):
            guard = _GUARDED_VALUE.sub("", reason)
            apart = None if first_guards.setdefault(identity, guard) == guard else guard
        groups.setdefault((identity, apart), []).append(event)
    return [
        {
            **group[0],
            "count": len(group),
            "compiles": [e["compile"] for e in group if e["compile"] is not None],
        }
        for group in groups.values()
    ]


def _identity(event: Item) -> Hashable:
    kind = event["kind"]
    if kind == GRAPH:
        others = ("compile", "rank", "recompiled_for")
        return tuple(v for key, v in event.items() if key not in others)
    if kind == BREAK:  # one break cuts every function on the way to it
        return kind, event["source"], event["reason"]
    reason = _GUARDED_VALUE.sub("", event["reason"])
    return kind, event["function_source"], reason


def _graph(graph: CompiledGraph) -> Item:
    resumed = graph.trace and graph.trace.resumed
    facts = {"resumed": resumed, "recompiled_for": graph.recompiled_for}
    return {"kind": GRAPH, **graph.heading, **facts, **graph.figures}


def _of_trace(trace: Trace, by_file: dict[str, CompiledGraph]) -> Iterator[Item]:
    graphs = [by_file[name] for name in trace.compiles if name in by_file]

    def event(kind: str, reason: DynamoReason) -> Item:
        line = reason.stack[-1] if reason.stack else trace.source
        call = reason.stack[0] if reason.stack else line
        own = users_line(reason.stack) or trace.caller
        return {
            "kind": kind,
            "compile": graphs[-1].compile.number if graphs else None,
            "function": trace.function,
            "function_source": str(trace.source),
            "reason": reason.text,
            "explanation": reason.explanation,
            "hint": reason.hint,
            "source": str(line),
            "code": line.text,
            "call_source": str(call),
            "call_code": call.text,
            "user_source": own and str(own),
        }

    # At the limit, the guard failed but nothing was recompiled.
    if trace.outcome == LIMIT and trace.recompile:
        yield event(LIMIT, trace.recompile)
        return
    if trace.recompile:
        yield event(RECOMPILE, trace.recompile)
    yield from map(_graph, graphs)
    yield from (event(BREAK, reason) for reason in trace.breaks)
    if trace.stopped and not any(graph.compile.failed for graph in graphs):
        yield event(trace.outcome, trace.stopped)


def _without_trace(graph: CompiledGraph) -> Iterator[Item]:
    """The events of a graph with no trace: the graph, and the break that ends it, if any."""
    yield _graph(graph)
    source, reason = graph.compile.break_source, graph.compile.break_reason
    if reason is not None:
        yield {
            "kind": BREAK,
            "compile": graph.compile.number,
            "function": graph.heading["function"],
            "function_source": graph.heading["source"],
            "reason": reason,
            "source": source,
            "call_source": source,
            **dict.fromkeys(
                ("explanation", "hint", "code", "call_code", "user_source")
            ),
        }
