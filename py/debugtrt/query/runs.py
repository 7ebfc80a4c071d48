"""The runs of a recording, and what went wrong in the newest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..format.traces import Trace
from .failure import explain_failure, explain_finding
from .model import Compile
from .trace import Answer
from .traces import TraceLog


@dataclass(frozen=True)
class RecordedRun:
    """What one `debugtrt run`, or one process with a Recorder, recorded."""

    id: str | None
    compiles: list[Compile] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)


def all_runs(
    compiles: Sequence[Compile], logs: Sequence[TraceLog]
) -> list[RecordedRun]:
    """In the order that they began. A run may have traces and no compile."""
    runs: dict[str | None, RecordedRun] = {}
    files: list[Compile | TraceLog] = [*compiles, *logs]
    for file in sorted(files, key=lambda file: file.started):
        run = runs.setdefault(file.run, RecordedRun(file.run))
        if isinstance(file, Compile):
            run.compiles.append(file)
        else:
            run.traces.extend(file.traces)
    return list(runs.values())


def as_one(runs: Sequence[RecordedRun]) -> RecordedRun:
    compiles = [compile_ for run in runs for compile_ in run.compiles]
    return RecordedRun(None, compiles, [trace for run in runs for trace in run.traces])


def newest_run(compiles: Sequence[Compile]) -> list[Compile]:
    """The compiles of the run that began last. Those of format 1 all count as one run."""
    newest = list(dict.fromkeys(compile_.run for compile_ in compiles))[-1:]
    return [compile_ for compile_ in compiles if compile_.run in newest]


def about_older_runs(compiles: Sequence[Compile]) -> str | None:
    newest = newest_run(compiles)[0].run
    older = [compile_ for compile_ in compiles if compile_.run != newest]
    if not older:
        return None
    count = len({compile_.run for compile_ in older})
    troubled = ", ".join(str(c.number) for c in older if c.is_troubled)
    wrong = f", where compile {troubled} went wrong" if troubled else ""
    return f"This is the newest run. The recording has {count} older run(s){wrong}."


def troubles(compiles: Sequence[Compile]) -> list[Answer]:
    """Each distinct failure, the newest first, and then each alarming finding."""
    found: dict[str, Answer] = {}
    for compile_, answer in _all_troubles(compiles):
        if len(compiles) > 1:
            name = f"{compile_.number}, {compile_.title or 'unnamed'}"
            named = replace(answer, rows=[("compile", name), *answer.rows])
        # Ranks and recompiles often go wrong alike, but for the ids in their layers' names.
        lines = [text for label, text in answer.rows if label == "your code"]
        found.setdefault(
            f"{answer.headline}{lines}", named if len(compiles) > 1 else answer
        )
    return list(found.values())


def _all_troubles(compiles: Sequence[Compile]) -> Iterator[tuple[Compile, Answer]]:
    for compile_ in reversed(compiles):
        if compile_.status != "compiled":
            yield compile_, explain_failure(compile_)
    for compile_ in compiles:
        error = compile_.failed and compile_.failed.error
        told = error.finding.get("message") if error and error.finding else None
        for finding in compile_.alarms:
            if finding.get("message") != told:
                yield compile_, explain_finding(compile_, finding)


def explain_run(compiles: Sequence[Compile]) -> Answer:
    run = newest_run(compiles)
    first, *others = troubles(run) or [explain_failure(run[-1])]
    older = about_older_runs(compiles)
    footnote = (
        older and f"{older} `debugtrt stages` lists them, and --compile picks one."
    )
    return replace(first, others=others, footnote=footnote)
