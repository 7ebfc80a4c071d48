"""What `run` says when the program has ended."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..format.findings import FAULT, UNCHECKED
from ..format.runs import COMPILED, FAILED, RUNNING
from ..nogpu import mode
from ..query.model import Compile
from ..query.outcome import explanations
from ..query.overview.graphs import graphs_of
from ..query.overview.summary import overview_lines, summarise
from ..query.verdict import Verdict
from . import spellings
from .options import check_options
from .run import RunResult
from .shell import command

_FRAMES_SHOWN = 40
_KILLED = (
    "SIGKILL leaves no stack. One cause of it is that the system ran out of memory."
)


def summary(
    result: RunResult, verdict: Verdict, folder: str, settings: Sequence[Sequence[str]]
) -> Iterator[str]:
    """The lines to print. `folder` is the recording's, as the user gave it."""
    yield from _deaths(result)
    if result.compiles or result.run.traces or result.run.lost_files:
        yield ""
        yield from _account(result, verdict, folder, settings)
    for finding, answer in explanations(result.run, verdict):
        if finding.compile is None and finding.kind in ("call_refused", "call_failed"):
            yield from (text for text, _ in answer.lines())
    yield f"debugtrt: {verdict}"


def _account(
    result: RunResult, verdict: Verdict, folder: str, settings: Sequence[Sequence[str]]
) -> Iterator[str]:
    states = Counter(note.state for note in result.compiles)
    reports = [c.report for c in result.recorded if c.report and c.status == "compiled"]
    left = sum(not f.unpacks for report in reports for f in report.fallbacks)
    troubles = [
        f"{states[state]} {words}"
        for state, words in ((FAILED, "failed"), (RUNNING, "did not finish"))
        if states[state]
    ]
    if missing := len(result.end.unrecorded):
        outcome = ", ".join([f"{states[COMPILED]} succeeded", *troubles])
        yield (
            f"debugtrt: {len(result.compiles)} compile(s) ran: {outcome}. The recording "
            f"of {missing} in {folder} is incomplete, so findings may be missing. Free "
            "some space, or record to another folder with -o."
        )
    elif not result.compiles:
        yield f"debugtrt: recorded no compile in {folder}: Dynamo gave Torch-TensorRT no graph."
    else:
        engines = sum(report.engines for report in reports)
        built = f"{engines} engine(s), {left} op(s) left to PyTorch"
        outcome = ", ".join(troubles) or built
        yield f"debugtrt: recorded {len(result.compiles)} compile(s) in {folder}: {outcome}."

    # Leave out Dynamo's errors, which the overview has, and faults of the whole run, which the
    # last line has.
    explained = [
        answer
        for finding, answer in explanations(result.run, verdict)
        if finding.compile is not None
        and (finding.is_fault or finding.facts.get("preview"))
    ]
    # Skip the overview if no compile has a report, or if the recording is incomplete. If a compile
    # has a fault, its explanation says what to change, so the overview does not.
    if (reports or result.run.traces) and not missing:
        found = summarise(result.run, list(filter(None, [result.run.about_losses()])))
        if any(fault.compile is not None for fault in verdict.faults):
            found["change_first"] = []
        yield from (text for text, _ in overview_lines(found))
    for answer in explained:
        rows = [
            row for row in answer.rows if row[0] != "stack"
        ]  # the stack is printed above
        yield from (text for text, _ in replace(answer, rows=rows).lines())
    for finding in verdict.findings:
        is_told = finding.level in (FAULT, UNCHECKED) or finding.facts.get("preview")
        if not is_told and finding.kind != "ranges":
            yield f"  {finding}"
        if finding.kind == "quantization" and not verdict.faults:
            yield from (f"    {text}" for text in finding.facts.get("costliest", ()))
    if result.compiles and len(reports) == len(result.compiles):
        yield from _idle_exclusions(result, settings)
    if _stands_in(result):
        yield f"There is no GPU, so a software GPU stood in. {mode.MEANING}"
    if result.recorded:
        query = "why" if explained else "partitions" if left else "stages"
        yield f"Next: {command('debugtrt', query, folder)}"


def _stands_in(result: RunResult) -> bool:
    """Whether the program was given an engine that runs on its network."""
    is_off = mode.STAND_IN in os.environ and not mode.stand_in_wanted()
    built = (c for c in result.recorded if c.status == "compiled" and c.gpu is None)
    return not is_off and any(stage.layers for c in built for stage in c.stages)


def _idle_exclusions(
    result: RunResult, settings: Sequence[Sequence[str]]
) -> Iterator[str]:
    """Warn of each excluded op that no lowered graph has, as when it was decomposed."""
    if not check_options(settings).get("torch_executed_ops"):
        return
    *_, given = (text for name, text in settings if name == "torch_executed_ops")
    present = {
        node.target
        for graph in graphs_of(result.run)
        for stage in graph.lowering[-1:]
        for path in stage.graphs
        for node in graph.compile.graph(stage, path)
    }
    for item in spellings.items(spellings.unquoted(given)):
        if present.isdisjoint(spellings.ops(item)):
            yield (
                f"debugtrt: --set torch_executed_ops={item} did nothing: no lowered graph "
                "has that op. `debugtrt why DIR file.py:LINE` lists the ops of a line."
            )


def _deaths(result: RunResult) -> Iterator[str]:
    recorded = {compile_.file.name: compile_ for compile_ in result.recorded}
    for process, death in result.deaths.items():
        first = process == result.process
        who = "the program" if first else f"process {process} of the program"
        notes = (
            n for n in result.compiles if (n.process, n.state) == (process, RUNNING)
        )
        where = " and ".join(_place(recorded.get(note.file)) for note in notes)
        yield ""
        yield f"debugtrt: {who} {death.how} {f'in {where}' if where else 'outside any compile'}."
        if death.how.endswith("SIGKILL"):
            yield _KILLED
        frames = list(death.stack)
        if len(frames) > _FRAMES_SHOWN:
            half = _FRAMES_SHOWN // 2
            frames[half:-half] = [f"  ... {len(frames) - _FRAMES_SHOWN} more frames"]
        if frames:
            yield "Python stack (most recent call last):"
            yield from frames


def _place(compile_: Compile | None) -> str:
    if compile_ and compile_.running:
        return str(compile_.running)
    if compile_ and compile_.stages:
        return f"the step after {compile_.stages[-1]}"
    return "a compile"
