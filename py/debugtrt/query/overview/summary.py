"""`summary`: the graphs of a run, what lies between them, and what to change first."""

from __future__ import annotations

from collections.abc import Iterator

from ...format.runs import EAGER, LIMIT, RAISED
from ..document import Line
from ..runs import RecordedRun, numbers
from ..verdict import STYLES, verdict_of
from .advice import first_changes
from .events import events_of, grouped
from .graphs import (
    BREAK,
    GRAPH,
    RECOMPILE,
    CompiledGraph,
    Item,
    graphs_of,
    totals_of,
    uncounted,
)
from .wording import and_work, cut, line_of, reason_of, times

_LABELS = {
    BREAK: "break",
    RECOMPILE: "recompile",
    EAGER: "eager",
    LIMIT: "limit",
    RAISED: "raised",
}
_COLUMNS = ("#", "function", "line", "ops", "engines", "TensorRT")
_WIDEST = (12, 44, 36)


def summarise(run: RecordedRun, notes: list[str]) -> Item:
    """See docsrc/summary.rst for the keys. `notes` are about the recording as a whole."""
    graphs, verdict = graphs_of(run), verdict_of(run)
    events = events_of(run, graphs)

    def of(*kinds: str) -> list[Item]:
        return [event for event in events if event["kind"] in kinds]

    summary: Item = {
        "verdict": verdict.state,
        "outcome": str(verdict),
        "run": run.id,
        "totals": totals_of(graphs),
        "graphs": of(GRAPH),
        "breaks": of(BREAK),
        "recompiles": of(RECOMPILE),
        "eager": of(EAGER, LIMIT),
        "raised": of(RAISED),
        "dynamo_recorded": is_fully_traced(graphs),
        "rows": grouped(events),
        "change_first": first_changes(graphs, events, verdict.faults),
    }
    summary["calls"] = [
        {"compile": found.compile, **found.to_dict()}
        for found in verdict.findings
        if found.kind == "calls"
    ]
    summary["notes"] = [*uncounted(graphs, events), *_limits(summary), *notes]
    return {"headline": _headline(summary), **summary}


def is_fully_traced(graphs: list[CompiledGraph]) -> bool:
    return all(graph.trace or not graph.is_from_dynamo for graph in graphs)


def _headline(summary: Item) -> str:
    totals, graphs = summary["totals"], summary["graphs"]
    runs = "would run" if any(graph["dry_run"] for graph in graphs) else "run"
    text = (
        f"{totals['tensorrt_share']:.4g}% of {totals['ops']} op(s) {runs} in TensorRT"
        f"{and_work(totals['tensorrt_work_share'])}: "
        f"{totals['graphs']} graph(s), {totals['engines']} engine(s)"
        if totals["ops"]
        else "No op reached Torch-TensorRT"
    )
    counts = {
        "failed": sum(graph["status"] == "failed" for graph in graphs),
        "unfinished": sum(graph["status"] == "unfinished" for graph in graphs),
        "graph break(s)": len(summary["breaks"]),
        "recompile(s)": len(summary["recompiles"]),
        "function(s) left to eager": len(summary["eager"]),
        "error(s) in tracing": len(summary["raised"]),
    }
    return ", ".join([text, *(f"{n} {what}" for what, n in counts.items() if n)]) + "."


def _limits(summary: Item) -> Iterator[str]:
    if not summary["dynamo_recorded"]:
        yield (
            "Dynamo's side of some graphs is not recorded, so recompiles, functions left to "
            "eager and some breaks may be missing. Record again, and keep the whole folder."
        )


def summary_lines(summary: Item) -> Iterator[Line]:
    yield summary["outcome"], STYLES[summary["verdict"]]
    yield from overview_lines(summary)
    for calls in summary["calls"]:
        yield f"Compile {calls['compile']}: {calls.get('message', '')}", None


def overview_lines(summary: Item) -> Iterator[Line]:
    """The summary's lines, without the verdict."""
    yield summary["headline"], "bold"
    cells = [_cells(row) for row in summary["rows"] if row["kind"] == GRAPH]
    widths = [max(map(len, column)) for column in zip(_COLUMNS, *cells, strict=True)]

    def aligned(row: tuple[str, ...]) -> str:
        aligns = "<<<>>>"
        padded = zip(row, aligns, widths, strict=True)
        return "  " + "  ".join(f"{text:{a}{width}}" for text, a, width in padded)

    if cells:
        yield aligned(_COLUMNS), "dim"
    for row in summary["rows"]:
        if row["kind"] == GRAPH:
            remark = remark_on(row)
            yield (
                f"{aligned(_cells(row))}  {remark}".rstrip(),
                "red" if remark else None,
            )
        else:
            yield f"  {'':{widths[0]}}    {_event(row)}", "yellow"
    for note in summary["notes"]:
        yield note, "dim"
    if summary["change_first"]:
        yield "Change first:", "bold"
    for number, change in enumerate(summary["change_first"], 1):
        yield f"  {number}. {change['what']}", None
        yield f"     {cut(change['do'], 240)}", None


def _cells(graph: Item) -> tuple[str, ...]:
    function = f"{graph['function'] or 'unknown'}{', resumed' * bool(graph['resumed'])}"
    texts = (numbers(graph["compiles"]), function, graph["source"] or "unknown")
    return (
        *(cut(t, width) for t, width in zip(texts, _WIDEST, strict=True)),
        str(graph["ops"]),
        str(graph["engines"]),
        f"{graph['tensorrt_share']:.4g}%" if graph["ops"] else "-",
    )


def remark_on(graph: Item) -> str:
    if graph["ran_eagerly"]:
        return "failed, and ran eagerly"
    return "" if graph["status"] == "compiled" else str(graph["status"])


def event_label(event: Item) -> str:
    return f"{_LABELS[event['kind']]}{times(event['count'])}"


def event_subject(event: Item) -> str:
    """What comes before the event's reason."""
    as_compiles = f", as #{numbers(event['compiles'])}" if event["compiles"] else ""
    return {
        BREAK: "",
        RECOMPILE: f"{event['function']}{as_compiles}: ",
        LIMIT: f"{event['function']} hit the recompile limit, and is eager for new inputs: ",
    }.get(event["kind"], f"{event['function']}: ")


def _event(event: Item) -> str:
    label, subject = event_label(event), event_subject(event)
    return f"{label:<12} {line_of(event)}  {subject}{reason_of(event)}"
