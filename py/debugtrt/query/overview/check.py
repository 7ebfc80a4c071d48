"""`check`: the gate for CI. It passes only what it could examine, and lists what it could not."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...format.announce import announce
from ...format.findings import FAULT, Finding
from ...format.from_core import row_lines
from ...format.lists import at_most
from ...format.runs import EAGER, LIMIT
from ..document import Document, Line, plain
from ..model import RecordingError
from ..runs import RecordedRun
from ..verdict import NOTHING_COMPILED, PASSED, STYLES, UNREADABLE
from .changes import RunFacts, changed_engines, changed_events, changed_fallbacks
from .graphs import BREAK, CompiledGraph, Item, totals_of, uncounted
from .summary import is_fully_traced
from .wording import by_place, engine_span, line_of, reason_of, site_of, times, where

_LISTED = 8
_NEVER = (UNREADABLE, NOTHING_COMPILED)
_NEW_EVENTS = {
    BREAK: ("new_graph_break", "New graph break"),
    EAGER: ("new_eager", "A function is newly left to eager"),
    LIMIT: ("new_eager", "A function newly hits the recompile limit"),
}


@dataclass(frozen=True, repr=False)
class GateResult(Document):
    """True if the check passed. `text` is for people, and `to_dict()` for programs."""

    verdict: str
    headline: str
    problems: list[Item]
    not_checked: list[str]

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        # Print the result: pytest cuts a failed assertion's value short, but shows printed text.
        if (
            self.problems
            and "pytest" in sys.modules
            and "PYTEST_CURRENT_TEST" in os.environ
        ):
            announce(self.text)
        return self.passed

    def __repr__(self) -> str:
        return self.text

    def lines(self) -> Iterator[Line]:
        yield self.headline, STYLES[self.verdict]
        for problem in self.problems:
            rows = (("where", place) for place in at_most(problem["where"], _LISTED))
            yield from plain([problem["message"], *row_lines(rows)])
        if self.not_checked:
            yield from plain(["Not checked:", *(f"  {t}" for t in self.not_checked)])

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, **vars(self)}


@dataclass(frozen=True)
class Limits:
    min_tensorrt: float | None = None
    max_engines: int | None = None
    allow_unchecked: bool = False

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
    problems: list[Finding] = []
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
    verdict = replace(facts.verdict, findings=[*facts.verdict.findings, *problems])
    # A recording that is empty or has lost a file never passes the gate.
    allowed = [
        d for d in verdict.doubts if limits.allow_unchecked and d.kind not in _NEVER
    ]
    refused = [doubt for doubt in verdict.doubts if doubt not in allowed]
    listed = list(_listed([*verdict.faults, *refused]))
    not_checked[:0] = dict.fromkeys(map(str, allowed))

    totals, outcome = totals_of(facts.graphs), verdict.state.capitalize()
    if verdict.faults:
        outcome += f", with {len(listed)} problem(s)"
    headline = (
        f"{outcome}: {totals['graphs']} graph(s), {totals['engines']} engine(s), "
        f"{totals['tensorrt_share']:.4g}% of the ops in TensorRT."
    )
    if verdict.state == PASSED and verdict.caveat:
        headline += f" But {verdict.caveat}."
    return GateResult(verdict.state, headline, listed, not_checked)


def _problem(kind: str, message: str, places: Iterable[str]) -> Finding:
    return Finding(kind, message, FAULT, facts={"where": list(places)})


def _listed(problems: list[Finding]) -> Iterator[Item]:
    """The problems as the gate lists them. A problem that several compiles share is listed once."""
    of_compiles = [
        {**vars(f.place), "kind": f.kind, "message": str(f), "compile": f.compile}
        for f in problems
        if f.compile is not None
    ]
    for first, group in by_place(of_compiles, "kind", "message"):
        numbers = ", ".join(dict.fromkeys(str(item["compile"]) for item in group))
        at = "" if first["kind"] == "unchecked" else f"{where(first)}, in "
        yield _item(first["kind"], first["message"], [f"{at}compile {numbers}"])
    for found in (found for found in problems if found.compile is None):
        line = [line_of(vars(found.place))] if found.place.source else []
        yield _item(found.kind, str(found), found.facts.get("where", line))


def _item(kind: str, message: str, places: list[str]) -> Item:
    return {"kind": kind, "message": message, "where": places}


def _fallback_places(fallbacks: list[Item]) -> Iterator[str]:
    groups = by_place(fallbacks, "op", "reason")
    # List small blocks last, since the other fallbacks are what made them small.
    groups.sort(
        key=lambda pair: (pair[0]["reason"] == "block_too_small", -len(pair[1]))
    )
    for first, group in groups:
        yield f"{where(first)}  {first['op']}{times(len(group))}: {first['reason']}"


def _over_limits(
    graphs: list[CompiledGraph], limits: Limits, on: str
) -> Iterator[Finding]:
    totals = totals_of(graphs)
    places = list(_fallback_places([f for graph in graphs for f in graph.fallbacks]))
    least, most = limits.min_tensorrt, limits.max_engines
    # Compare exact counts: with one op in 100,000 outside, the share would round up to 100%.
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


def _new_since(old: RunFacts, new: RunFacts, on: str) -> Iterator[Finding]:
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


def _new_events(old: RunFacts, new: RunFacts) -> Iterator[Finding]:
    for event in _added(changed_events(old, new)):
        if event["kind"] in _NEW_EVENTS:
            kind, words = _NEW_EVENTS[event["kind"]]
            place = f"{site_of(event)}, in {event['function']}"
            yield _problem(kind, f"{words}: {reason_of(event)}", [place])


def _gaps(facts: RunFacts, limits: Limits) -> Iterator[str]:
    compiled = [g for g in facts.graphs if g.compile.status == "compiled"]
    if count := facts.verdict.unverified:
        yield f"The numbers of {count} graph(s). Record with --verify to check them."
    findings = (f for graph in compiled for f in graph.compile.findings)
    left = (str(found) for found in findings if found.kind == "not_checked")
    yield from dict.fromkeys(left)
    if count := sum(graph.is_dry_run for graph in compiled):
        yield f"Whether the engines of {count} graph(s) build: they were dry runs."
    if limits.min_tensorrt is not None:
        yield from uncounted(facts.graphs, facts.events)
    if not is_fully_traced(facts.graphs):
        yield "Errors in Dynamo's tracing: its side of some graphs is not recorded."
