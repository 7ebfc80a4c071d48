"""`check`: the gate for CI. It passes only what it could look at, and says what it could not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...format.from_core import layout, printable
from ...format.traces import EAGER, LIMIT, RAISED
from ..model import RecordingError
from ..runs import RecordedRun
from .changes import RunFacts, changed_engines, changed_events, changed_fallbacks
from .graphs import BREAK, CompiledGraph, Item, totals_of, uncounted
from .summary import is_fully_traced
from .troubles import VERIFY, checks_of, troubles_of
from .wording import by_place, engine_span, line_of, reason_of, site_of, times, where

_LISTED = 8
_NEW_EVENTS = {
    BREAK: ("new_graph_break", "New graph break"),
    EAGER: ("new_eager", "A function is newly left to eager"),
    LIMIT: ("new_eager", "A function newly hits the recompile limit"),
}


@dataclass(frozen=True)
class GateResult:
    """True if the check passed. `text` is for people, and `to_dict()` for programs."""

    headline: str
    problems: list[Item]
    not_checked: list[str]

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    @property
    def text(self) -> str:
        parts = [self.headline]
        for problem in self.problems:
            places = problem["where"]
            more = [f"and {len(places) - _LISTED} more"] * (len(places) > _LISTED)
            rows = (("where", place) for place in (*places[:_LISTED], *more))
            parts.append(layout(problem["message"], rows))
        if self.not_checked:
            parts += ["Not checked:", *(f"  {printable(t)}" for t in self.not_checked)]
        return "\n".join(parts)

    def __repr__(self) -> str:
        """pytest shows this when `assert recording.check()` fails."""
        return self.text

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **vars(self)}


@dataclass(frozen=True)
class Limits:
    min_tensorrt: float | None = None
    max_engines: int | None = None

    def __post_init__(self) -> None:
        # 0.95 is surely meant as a fraction, and would pass almost anything.
        if self.min_tensorrt and not 1 <= self.min_tensorrt <= 100:
            raise RecordingError(
                f"The share is in percent: give 1 to 100, not {self.min_tensorrt}."
            )
        if self.max_engines is not None and self.max_engines < 0:
            raise RecordingError(
                f"The most engines can't be {self.max_engines}. Give 0 or more."
            )


def check(
    run: RecordedRun,
    limits: Limits,
    baseline: RecordedRun | None,
    notes: list[str],
) -> GateResult:
    facts = RunFacts(run)
    problems = [*_incomplete(facts), *_faults(facts)]
    not_checked = [*_gaps(facts, limits), *notes]
    ranks = facts.by_rank()
    on = {rank: f" on rank {rank}" * (len(ranks) > 1) for rank in ranks}
    for rank, part in ranks.items():
        problems += _over_limits(part.graphs, limits, on[rank])
    if baseline is not None:
        old = RunFacts(baseline)
        old_ranks = old.by_rank()
        first = old_ranks[min(old_ranks)] if old_ranks else old
        for rank, part in ranks.items():
            problems += _new_since(old_ranks.get(rank, first), part, on[rank])
        if ranks and old_ranks and ranks.keys() != old_ranks.keys():
            not_checked.append(
                f"The number of ranks: the run has {len(ranks)}, and the baseline "
                f"{len(old_ranks)}. A rank that the baseline lacks is compared with its first."
            )
        if is_fully_traced([*old.graphs, *facts.graphs]):
            problems += _new_events(old, facts)
        else:
            not_checked.append(
                "Graph breaks against the baseline: a recording lacks Dynamo's side. "
                "Record it again."
            )
    totals = totals_of(facts.graphs)
    outcome = f"Failed, with {len(problems)} problem(s)" if problems else "Passed"
    headline = (
        f"{outcome}: {totals['graphs']} graph(s), {totals['engines']} engine(s), "
        f"{totals['tensorrt_share']:.4g}% of the ops in TensorRT."
    )
    return GateResult(headline, problems, not_checked)


def _problem(kind: str, message: str, places: Iterable[str] = ()) -> Item:
    return {"kind": kind, "message": message, "where": list(places)}


def _incomplete(facts: RunFacts) -> Iterator[Item]:
    present = {compile_.file.name for compile_ in facts.run.compiles}
    named = (name for trace in facts.run.traces for name in trace.compiles)
    if lost := sorted({*facts.run.lost_files, *(set(named) - present)}):
        message = (
            "Part of the recording can't be read, and may hold a failure. Record again, into a "
            "new folder."
        )
        yield _problem("unreadable", message, lost)
    elif not facts.graphs:
        message = "No graph reached Torch-TensorRT. `debugtrt summary` shows the run."
        yield _problem("nothing_compiled", message)


def _faults(facts: RunFacts) -> Iterator[Item]:
    faults = [item for item in troubles_of(facts.run.compiles) if item["is_fault"]]
    for first, group in by_place(faults, "kind", "message"):
        compiles = ", ".join(dict.fromkeys(str(item["compile"]) for item in group))
        place = f"{where(first)}, in compile {compiles}"
        yield _problem(first["kind"], first["message"], [place])
    for event in facts.events:
        if event["kind"] == RAISED:
            message = f"Tracing {event['function']} raised: {reason_of(event)}"
            yield _problem("failure", message, [line_of(event)])


def _fallback_places(fallbacks: list[Item]) -> Iterator[str]:
    groups = by_place(fallbacks, "op", "reason")
    # The causes first: a block is too small because of them.
    groups.sort(
        key=lambda pair: (pair[0]["reason"] == "block_too_small", -len(pair[1]))
    )
    for first, group in groups:
        yield f"{where(first)}  {first['op']}{times(len(group))}: {first['reason']}"


def _over_limits(
    graphs: list[CompiledGraph], limits: Limits, on: str
) -> Iterator[Item]:
    totals = totals_of(graphs)
    places = list(_fallback_places([f for graph in graphs for f in graph.fallbacks]))
    least, most = limits.min_tensorrt, limits.max_engines
    # Not the rounded share: one op in 100,000 is under 100%.
    if least and 100 * totals["tensorrt_ops"] < least * max(totals["ops"], 1):
        message = (
            f"{totals['tensorrt_ops']} of {totals['ops']} op(s) run in TensorRT{on}: "
            f"{totals['tensorrt_share']:.4g}%, which is under {least:g}%."
        )
        yield _problem("min_tensorrt", message, places)
    if most is not None and totals["engines"] > most:
        message = f"There are {totals['engines']} engine(s){on}, which is over {most}."
        spans = (engine_span(engine) for graph in graphs for engine in graph.engines)
        yield _problem("max_engines", message, spans)


def _added(changes: list[Item]) -> list[Item]:
    return [item for item in changes if item["change"] == "added"]


def _new_since(old: RunFacts, new: RunFacts, on: str) -> Iterator[Item]:
    if fallbacks := _added(changed_fallbacks(old, new)):
        message = (
            f"{len(fallbacks)} op(s) stay in PyTorch{on} that did not in the baseline."
        )
        yield _problem("new_fallback", message, _fallback_places(fallbacks))
    was, now = len(old.engines), len(new.engines)
    if now > was:
        message = f"There are {now} engine(s){on}, and the baseline has {was}."
        spans = map(engine_span, _added(changed_engines(old, new)))
        yield _problem("new_engine", message, spans)


def _new_events(old: RunFacts, new: RunFacts) -> Iterator[Item]:
    for event in _added(changed_events(old, new)):
        if event["kind"] in _NEW_EVENTS:
            kind, words = _NEW_EVENTS[event["kind"]]
            place = f"{site_of(event)}, in {event['function']}"
            yield _problem(kind, f"{words}: {reason_of(event)}", [place])


def _gaps(facts: RunFacts, limits: Limits) -> Iterator[str]:
    compiled = [g for g in facts.graphs if g.compile.status == "compiled"]
    if count := sum(VERIFY not in checks_of(graph.compile) for graph in compiled):
        yield f"The numbers of {count} graph(s). Record with --verify to check them."
    findings = (f for graph in compiled for f in graph.compile.findings)
    left = (str(f.get("message")) for f in findings if f.get("kind") == "not_checked")
    yield from dict.fromkeys(left)
    if count := sum(graph.is_dry_run for graph in compiled):
        yield f"Whether the engines of {count} graph(s) build: they were dry runs."
    if limits.min_tensorrt is not None:
        yield from uncounted(facts.graphs, facts.events)
    if not is_fully_traced(facts.graphs):
        yield "Errors in Dynamo's tracing: its side of some graphs is not recorded."
