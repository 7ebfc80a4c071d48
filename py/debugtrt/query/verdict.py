"""The verdict of a run: passed, failed or unchecked.

`run`, `why`, `summary`, `check`, `compare`, `fix` and the page all take it from here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..format import findings as levels
from ..format import runs as states
from ..format.findings import FAULT, Finding, Place
from ..format.runs import RAISED, RUN_LOG, RunEnd
from .failure import failure_of
from .model import Compile
from .overview.events import events_of, grouped
from .overview.graphs import CompiledGraph, graphs_of
from .overview.wording import reason_of
from .runs import RecordedRun, numbers

PASSED, FAILED, UNCHECKED = "passed", "failed", "unchecked"
STYLES = {PASSED: "green", FAILED: "red", UNCHECKED: "yellow"}
VERIFY = "Verify"
NO_GRAPH = "No graph reached Torch-TensorRT."
# The kinds of finding that are about the run as a whole.
PROGRAM, UNREADABLE, NOTHING_COMPILED = "program", "unreadable", "nothing_compiled"


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]  # all that the run has to say, its failures first
    verified: int = 0  # how many graphs had their numbers checked
    unverified: int = 0  # how many graphs compiled without Verify

    @property
    def faults(self) -> list[Finding]:
        return [found for found in self.findings if found.level == FAULT]

    @property
    def doubts(self) -> list[Finding]:
        return [found for found in self.findings if found.level == levels.UNCHECKED]

    @property
    def state(self) -> str:
        return FAILED if self.faults else UNCHECKED if self.doubts else PASSED

    @property
    def caveat(self) -> str | None:
        """What the first line of a passed run must add if some numbers were not checked."""
        if not self.unverified:
            return None
        some = f" of {self.unverified} graph(s)" if self.verified else ""
        return f"the numbers{some} were not checked"

    def __str__(self) -> str:
        if self.state == PASSED:
            if self.caveat:
                return f"Passed, but {self.caveat}: --verify does that."
            tallies = (found for found in self.findings if found.kind == "calls")
            calls = sum(_count(found, "checked_calls") for found in tallies)
            also = f", and checked {calls} call(s)" if calls else ""
            return f"Passed: Verify found no fault{also}."
        first = (self.faults or self.doubts)[0]
        if self.state == UNCHECKED or first.kind == PROGRAM:
            return f"{self.state.capitalize()}. {first}"
        return f"Failed, with {len({str(fault) for fault in self.faults})} fault(s)."


def verdict_of(run: RecordedRun) -> Verdict:
    graphs = graphs_of(run)
    ends = [log.end for log in run.logs if log.type == RUN_LOG]
    unrecorded = {n: s for end in ends if end for n, s in end.unrecorded.items()}
    found = [
        failure_of(compile_)
        for compile_ in run.compiles
        if compile_.status != "compiled"
        # A full disk may cut the file short of a compile that went well.
        and unrecorded.get(compile_.file.name) != states.COMPILED
        # If a check stopped the compile, its finding already reports the failure.
        and not any(map(compile_.was_stopped_by, compile_.findings))
    ]
    for compile_ in run.compiles:
        for finding in compile_.findings:
            level = FAULT if compile_.was_stopped_by(finding) else finding.level
            found.append(replace(finding, level=level, compile=compile_.number))
    found += [finding for log in run.logs for finding in log.findings]
    found += _tracing_failures(run, graphs)
    # If a fault is already known, the program's failure is not counted as a second fault. A
    # refusal to run the program is always listed, and comes first.
    endings = [fault for end in ends if (fault := _about_ending(end))]
    if any(end and end.refusal for end in ends) or not Verdict(found).faults:
        found = [*endings, *found]

    found += _losses(run, unrecorded)
    compiled = [graph for graph in graphs if graph.compile.status == "compiled"]
    verified = [graph for graph in compiled if _has_verify(graph.compile)]
    for graph in verified:
        if doubt := _missed_by_verify(graph.compile.findings, len(graph.engines)):
            found.append(replace(doubt, compile=graph.compile.number))
    return Verdict(found, len(verified), len(compiled) - len(verified))


def _missed_by_verify(findings: Sequence[Finding], engines: int) -> Finding | None:
    """A doubt, if Verify checked nothing of a compile, or skipped a whole network.

    Skipped single nodes, and engines that no GPU could run, are listed by Verify but raise no
    doubt.
    """
    gaps = [found for found in findings if found.kind == "not_checked"]
    summary = _summary_of_verify(findings)
    if summary is None:
        message = "Verify did not finish."
    elif gaps and not (_count(summary, "graphs") or _count(summary, "networks")):
        message = "Verify could check nothing."
    elif (missed := engines - _count(summary, "networks")) > 0:
        message = f"Verify could check none of {missed} network(s)."
    else:
        return None
    return Finding(
        "unchecked", " ".join(map(str, [message, *gaps[:1]])), levels.UNCHECKED
    )


def about_older_runs(
    runs: Sequence[RecordedRun], called: str = "This recording"
) -> str | None:
    """A note about the older runs, for an answer that covers only the last of `runs`."""
    older = runs[:-1]
    if not older:
        return None
    faults = (fault for run in older for fault in verdict_of(run).faults)
    troubled = [fault.compile for fault in faults if fault.compile is not None]
    wrong = f"; compile {numbers(troubled)} went wrong there" if troubled else ""
    return f"{called} has {len(older)} older run(s), which are left out{wrong}."


def _summary_of_verify(findings: Sequence[Finding]) -> Finding | None:
    summaries = (f for f in findings if f.kind == "summary" and "faults" in f.facts)
    return next(summaries, None)


def _count(summary: Finding, key: str) -> int:
    count = summary.facts.get(key)
    return count if isinstance(count, int) else 0


def _has_verify(compile_: Compile) -> bool:
    """Whether Verify ran: it leaves a summary or, if it gives up, a "not_checked" finding."""
    findings = compile_.findings
    gave_up = any(found.kind == "not_checked" for found in findings)
    return bool(_summary_of_verify(findings)) or (gave_up and VERIFY in compile_.checks)


def _tracing_failures(
    run: RecordedRun, graphs: list[CompiledGraph]
) -> Iterator[Finding]:
    if any(trace.outcome == RAISED for trace in run.traces):
        for event in grouped(events_of(run, graphs), by_call=True):
            if event["kind"] == RAISED:
                message = f"Tracing {event['function']} raised: {reason_of(event)}"
                place = Place(source=event["source"], user_source=event["user_source"])
                yield Finding(
                    "failure", message, FAULT, place, facts={"tracing": event}
                )


def _about_ending(end: RunEnd | None) -> Finding | None:
    if end is None:
        message = "The run has no end: `debugtrt run` was killed, or is still running."
    elif end.refusal is not None:
        message = f"The program could not be run as asked: {end.refusal}"
    elif end.failure is not None:
        message = f"The program {end.failure}."
    elif set(end.unrecorded.values()) - {states.COMPILED}:
        message = "A compile did not succeed, and its recording is lost."
    else:
        return None
    return Finding(PROGRAM, message, FAULT, facts={"stack": end.stack if end else []})


def _losses(run: RecordedRun, unrecorded: dict[str, str]) -> Iterator[Finding]:
    present = {compile_.file.name for compile_ in run.compiles}
    named = {name for trace in run.traces for name in trace.compiles}
    if lost := sorted({*run.lost_files, *unrecorded, *(named - present)}):
        message = (
            "The recording is incomplete: a part can't be read, and may hold a failure. "
            "Record again, into a new folder."
        )
        yield Finding(UNREADABLE, message, levels.UNCHECKED, facts={"where": lost})
    elif not run.compiles:
        loads = (f for log in run.logs for f in log.findings if f.kind == "loaded")
        yield Finding(NOTHING_COMPILED, str(next(loads, NO_GRAPH)), levels.UNCHECKED)
