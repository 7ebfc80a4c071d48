"""Search for options for each compile that a program starts."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...format.remedy import Remedy
from ..trials import OutOfTime
from .candidates import Candidate, options_of
from .evidence import CompileCall, TrialResult
from .program import HeldProgram
from .search import OptionSearch


@dataclass(frozen=True)
class FixJob:
    command: Sequence[str]  # from `launch.target`
    settings: Sequence[Sequence[str]]  # as (name, text); they win over the program's
    budget: float
    patience: float  # a stage that takes longer has hung
    one_compile: bool  # the program has nothing to do after its first


@dataclass
class FixRun:
    # For each call in the program's text, its searches: torch.compile has one a graph.
    calls: list[list[OptionSearch]] = field(default_factory=list)
    stopped: str | None = None  # "interrupted" or "out of time"
    ending: str | None = None  # how the program ended, if badly
    runs: int = 0  # of the program
    seconds: float = 0.0


def fix(job: FixJob, progress: Callable[[str], None]) -> FixRun:
    """Returns what it has so far on Ctrl-C, and when the budget is spent."""
    run, started = FixRun(), time.monotonic()
    deadline = started + job.budget
    with (
        tempfile.TemporaryDirectory(
            prefix="debugtrt-", ignore_cleanup_errors=True
        ) as scratch,
        HeldProgram(
            job.command, job.settings, Path(scratch), deadline, job.patience
        ) as program,
    ):
        try:
            while call := program.next_call():
                search = _begin(call, run, program, progress)
                search.run()
                if job.one_compile:
                    break
                progress("The program goes on.")
                program.resume(_options_to_go_on_with(search))
            run.ending = program.ending
        except OutOfTime:
            run.stopped = "out of time"
        except KeyboardInterrupt:
            run.stopped = "interrupted"
    run.runs, run.seconds = program.runs, time.monotonic() - started
    return run


def _begin(
    call: CompileCall,
    run: FixRun,
    program: HeldProgram,
    progress: Callable[[str], None],
) -> OptionSearch:
    def trial(candidate: Candidate, build: bool) -> TrialResult:
        options = options_of(candidate, call)
        shown = str(Remedy(options)) or "the program's own options"
        progress(f"{'Building' if build else 'Dry run'} with {shown}")
        result = program.run_trial(options, build)
        said = str(result.troubles[0] if result.troubles else result.split or "passes")
        progress(f"  {said[:160]}")
        return result

    shared = (
        c for c in run.calls if call.backend and c[0].call.backend == call.backend
    )
    searches = next(shared, [])
    if not searches:
        run.calls.append(searches)
    needed = [search.best for search in searches if search.best is not None]
    searches.append(OptionSearch(call, needed[-1] if needed else frozenset(), trial))
    progress(f"The program compiles{f' at {call.place}' if call.place else ''}.")
    return searches[-1]


def _options_to_go_on_with(search: OptionSearch) -> dict[str, object] | None:
    if search.best is not None:
        return options_of(search.best, search.call)
    troubles = search.built[search.start].troubles
    return None if any(trouble.stops_the_compile for trouble in troubles) else {}
