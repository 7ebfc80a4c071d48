"""The runs of a recording, and what went wrong in the newest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..format.records import as_ranges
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
    # The names of files that can't be read, and that may be this run's.
    lost_files: list[str] = field(default_factory=list)

    def about_losses(self, called: str = "This recording") -> str | None:
        if not self.lost_files:
            return None
        return (
            f"{called} is incomplete: {len(self.lost_files)} file(s) can't be read, and "
            "may hold a failure."
        )


def all_runs(
    compiles: Sequence[Compile], logs: Sequence[TraceLog] = ()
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
    """The compiles of the last run that has any. Those of format 1 all count as one run."""
    return all_runs(compiles)[-1].compiles if compiles else []


def about_older_runs(
    runs: Sequence[RecordedRun], called: str = "This recording"
) -> str | None:
    """For an answer that is about the last of `runs`: what it leaves out."""
    older = runs[:-1]
    if not older:
        return None
    troubled = [c.number for run in older for c in run.compiles if c.is_troubled]
    wrong = f"; compile {numbers(troubled)} went wrong there" if troubled else ""
    return f"{called} has {len(older)} older run(s), which are left out{wrong}."


def numbers(values: Sequence[int]) -> str:
    """Compiles' numbers, as `0-3,7`."""
    ranges = as_ranges(sorted(set(values)))
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return ",".join(f"{a}-{a + n - 1}" if n > 1 else str(a) for a, n in pairs)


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
    runs = all_runs(compiles)
    run = runs[-1].compiles
    first, *others = troubles(run) or [explain_failure(run[-1])]
    older = about_older_runs(runs)
    footnote = (
        older and f"{older} `debugtrt stages` lists them, and --compile picks one."
    )
    return replace(first, others=others, footnote=footnote)
