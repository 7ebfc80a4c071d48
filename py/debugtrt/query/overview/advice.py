"""What to change first. The order rests on counts, since a recording holds no run times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...format.findings import Finding
from ...format.runs import EAGER, LIMIT, RAISED
from .events import grouped
from .graphs import BREAK, RECOMPILE, CompiledGraph, Item
from .savings import TOO_SMALL, Cause, savings_of
from .wording import cut, line_of, where

# Urgencies, the highest first. Within the last two, the cause of the most pieces ranks first.
_WRONG, _LIMITED, _MUCH_WORK, _MANY_OPS, _PIECES = range(5)
_MANY = 0.1  # the share of the run's ops or multiply-adds that counts as many
_SHOWN = 3

_FOR_FALLBACKS = {
    "no_converter": "It has no converter. Write it with other ops, or register one.",
    "converter_rejected": "`debugtrt fix` looks for options. Its converter refuses it: {detail}",
    "dynamic_shape": "Its converter wants static shapes. `debugtrt fix` tries "
    "assume_dynamic_shape_support=True, and checks the result.",
    TOO_SMALL: "Their blocks are under {detail}. `debugtrt partitions` says what a lower "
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
    pieces: float  # for _MUCH_WORK, the multiply-adds
    ops: int
    change: Item


def first_changes(
    graphs: list[CompiledGraph], events: list[Item], faults: list[Finding]
) -> list[Item]:
    """The most urgent changes, each with `kind`, `what` is wrong, what to `do`, and its place."""
    found = [*_of_faults(faults), *_of_events(events), *_of_fallbacks(graphs)]
    found.sort(key=lambda one: (one.urgency, -one.pieces, -one.ops))
    return [one.change for one in found[:_SHOWN]]


def _change(kind: str, about: Item, what: str, do: str) -> Item:
    place = {key: about[key] for key in ("source", "compile")}
    return {"kind": kind, "what": what, "do": do, **place}


def _of_faults(faults: list[Finding]) -> Iterator[_Ranked]:
    """Only faults in a compile. Tracing errors are events, and the verdict covers the program."""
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
    """One change for each line, since a graph break often leaves a function eager too."""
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
    ops = sum(graph.figures["ops"] for graph in compiled)
    all_work = sum(graph.work or 0 for graph in compiled)
    items: dict[Cause, list[Item]] = {}
    work: Counter[Cause] = Counter()
    saved: Counter[frozenset[Cause]] = Counter()
    for graph in compiled:
        for item in graph.fallbacks:
            cause = "" if item["reason"] == TOO_SMALL else item["op"], item["reason"]
            items.setdefault(cause, []).append(item)
            work[cause] += graph.work_of(item["node"]) if graph.work else 0
        saved.update(dict(savings_of(graph)))
    in_a_group = {cause for causes in saved for cause in causes}
    others = (frozenset([cause]) for cause in items if cause not in in_a_group)
    for group in (*saved, *others):
        causes = [cause for cause in items if cause in group]
        nodes = [item for cause in causes for item in items[cause]]
        if not nodes:
            continue
        first, names = nodes[0], " and ".join(op or "supported" for op, _ in causes)
        what = f"{len(nodes)} {names} op(s) stay in PyTorch"
        if share := sum(work[cause] for cause in causes) / (all_work or 1):
            what += f" with {100 * share:.3g}% of the multiply-adds"
        what += f"{', first' if nodes[1:] else ','} at {where(first)}"
        if engines := saved[group]:
            they = "Together in TensorRT they" if causes[1:] else "In TensorRT they"
            what += f". {they} would save {engines} engine(s)"
        steps = (
            _FOR_FALLBACKS.get(cause[1], _FOR_OTHER_FALLBACKS).format_map(
                items[cause][0]
            )
            for cause in causes
        )
        change = _change("fallback", first, what, " ".join(dict.fromkeys(steps)))
        change |= {"ops": [op for op, _ in causes if op], "engines_saved": engines}
        # A block is too small because another op cuts it up, so that op should be fixed first.
        is_own_cause = causes[0][0] or len(items) == 1
        if share >= _MANY:
            yield _Ranked(_MUCH_WORK, share, len(nodes), change)
        else:
            # If any change saves an engine, a large number of ops alone does not rank above it.
            many = len(nodes) >= _MANY * ops and is_own_cause and not saved
            yield _Ranked(_MANY_OPS if many else _PIECES, engines, len(nodes), change)
