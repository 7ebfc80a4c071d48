"""What to change first. The order rests on counts: a recording holds no run times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...format.findings import Finding
from ...format.runs import EAGER, LIMIT, RAISED
from .events import grouped
from .graphs import BREAK, RECOMPILE, CompiledGraph, Item
from .wording import cut, line_of, where

# From the most urgent. Within the last two, what cuts the run into most pieces comes first.
_WRONG, _LIMITED, _MANY_OPS, _PIECES = range(4)
_MANY = 0.1  # of the run's ops
_SHOWN = 3
_TOO_SMALL = "block_too_small"

_FOR_FALLBACKS = {
    "no_converter": "It has no converter. Write it with other ops, or register one.",
    "converter_rejected": "`debugtrt fix` looks for options. Its converter refuses it: {detail}",
    "dynamic_shape": "Its converter wants static shapes. `debugtrt fix` tries "
    "assume_dynamic_shape_support=True, and checks the result.",
    _TOO_SMALL: "Their blocks are under {detail}. `debugtrt partitions` says what a lower "
    "one gives.",
    "excluded_by_user": "Your {detail} excludes it. See whether that is still needed.",
}
_FOR_OTHER_FALLBACKS = (
    "The reason is {reason}: `debugtrt partitions` has the details, and `debugtrt fix` "
    "looks for options."
)
_FOR_SIZES = (
    "Keep that size fixed by padding, or mark it with torch._dynamo.mark_dynamic before the "
    "first call."
)
_FOR_OBJECTS = (
    "It got another object or type. If that was another model, nothing is wrong."
)
_FOR_OTHER_GUARDS = "Make that the same on every call, or pass it as a tensor."


class _Ranked(NamedTuple):
    urgency: int
    pieces: int
    ops: int
    change: Item


def first_changes(
    graphs: list[CompiledGraph], events: list[Item], faults: list[Finding]
) -> list[Item]:
    """Each has a `kind`, `what` is wrong, what to `do`, a `source` and a `compile`."""
    found = [*_of_faults(faults), *_of_events(events), *_of_fallbacks(graphs)]
    found.sort(key=lambda one: (one.urgency, -one.pieces, -one.ops))
    return [one.change for one in found[:_SHOWN]]


def _change(kind: str, about: Item, what: str, do: str) -> Item:
    place = {key: about[key] for key in ("source", "compile")}
    return {"kind": kind, "what": what, "do": do, **place}


def _of_faults(faults: list[Finding]) -> Iterator[_Ranked]:
    """Errors in tracing are among the events, and the verdict tells of the program's end."""
    distinct: dict[object, Finding] = {}
    for fault in (fault for fault in faults if fault.compile is not None):
        distinct.setdefault((fault.kind, fault.place.source or fault.message), fault)
    for fault in distinct.values():
        about = {**vars(fault.place), "compile": fault.compile}
        what = f"{where(about)}: {cut(str(fault))}"
        do = f"`debugtrt why --compile {fault.compile}` explains it."
        if fault.way_round:
            do += f" Not tried: {fault.way_round}"
        yield _Ranked(_WRONG, 0, 0, _change(fault.kind, about, what, do))


def _of_events(events: list[Item]) -> Iterator[_Ranked]:
    groups = grouped(events)
    limited = {e["function_source"] for e in groups if e["kind"] == LIMIT}
    for event in groups:
        kind, function = event["kind"], event["function"]
        if kind == RAISED:
            what = (
                f"{line_of(event)}: tracing {function} raised: {cut(event['reason'])}"
            )
            yield _Ranked(_WRONG, 0, 0, _change(kind, event, what, _hint(event)))
        elif kind == LIMIT:
            what = f"{function} hit the recompile limit, on {cut(event['reason'])}"
            yield _Ranked(_LIMITED, 0, 0, _change(kind, event, what, _steady(event)))
        elif kind == RECOMPILE and event["function_source"] not in limited:
            count = event["count"]
            what = (
                f"{function} is recompiled {count} time(s), on {cut(event['reason'])}"
            )
            yield _Ranked(_PIECES, count, 0, _change(kind, event, what, _steady(event)))
    yield from _of_breaks([e for e in events if e["kind"] in (BREAK, EAGER)])


def _of_breaks(events: list[Item]) -> Iterator[_Ranked]:
    """The line that breaks its callers' graphs is often what leaves its own function eager."""
    lines: dict[str | None, list[Item]] = {}
    for event in events:
        lines.setdefault(event["source"], []).append(event)
    for group in lines.values():
        first, kinds = group[0], Counter(event["kind"] for event in group)
        effects = {
            f"breaks {kinds[BREAK]} graph(s)": kinds[BREAK],
            f"leaves {kinds[EAGER]} function(s) to eager": kinds[EAGER],
        }
        does = " and ".join(text for text, count in effects.items() if count)
        code = f": {cut(first['code'], 80)}" if first["code"] else ""
        change = _change(BREAK, first, f"{line_of(first)} {does}{code}", _hint(first))
        yield _Ranked(_PIECES, len(group), 0, change)


def _hint(event: Item) -> str:
    return f"Dynamo says: {event['hint'] or event['explanation'] or event['reason']}"


def _steady(event: Item) -> str:
    if event["reason"].startswith("___check_"):
        return _FOR_OBJECTS
    about_size = "size mismatch" in event["reason"] or ".size()[" in event["reason"]
    return _FOR_SIZES if about_size else _FOR_OTHER_GUARDS


def _of_fallbacks(graphs: list[CompiledGraph]) -> Iterator[_Ranked]:
    compiled = [graph for graph in graphs if graph.compile.status == "compiled"]
    total = sum(graph.figures["ops"] for graph in compiled)
    causes: dict[tuple[str, str], list[Item]] = {}
    splits: Counter[tuple[str, str]] = Counter()
    for graph in compiled:
        for item in graph.fallbacks:
            op = "" if item["reason"] == _TOO_SMALL else item["op"]
            causes.setdefault((op, item["reason"]), []).append(item)
        for cause in graph.compile.report.causes if graph.compile.report else ():
            splits[cause.op.removeprefix("torch.ops."), cause.reason] += cause.splits
    for (op, reason), items in causes.items():
        first, count = items[0], splits[op, reason]
        what = f"{len(items)} {op or 'supported'} op(s) stay in PyTorch"
        what += f" and cause {count} split(s)" if count else ""
        what += f"{', first' if items[1:] else ','} at {where(first)}"
        do = _FOR_FALLBACKS.get(reason, _FOR_OTHER_FALLBACKS).format_map(first)
        # Blocks are small because something else cuts them up, which should go first.
        many = len(items) >= _MANY * total and (op or len(causes) == 1)
        change = _change("fallback", first, what, do)
        yield _Ranked(_MANY_OPS if many else _PIECES, count, len(items), change)
