"""Search for options for each compile that a program starts."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...format.remedy import Remedy
from ..plan import LaunchPlan
from ..trials import OutOfTime, Trials
from .candidates import Candidate, options_of
from .evidence import SETTINGS, STOPPERS, CompileCall, TrialResult, told
from .search import OptionSearch
from .trial import result_of

# These act before the compile call, so the launcher sets them. Trials set the others.
_TRACING_OPTIONS = ("ir", "strict")


@dataclass(frozen=True)
class FixJob:
    command: Sequence[str]  # from `launch.target`
    settings: Sequence[Sequence[str]]  # as (name, text); they win over the program's
    budget: float
    patience: float  # a stage that takes longer has hung
    one_compile: bool  # stop after the program's first compile


@dataclass
class FixRun:
    # The searches of each compile call in the program. torch.compile has one search per graph.
    calls: list[list[OptionSearch]] = field(default_factory=list)
    stopped: str | None = None  # "interrupted" or "out of time"
    ending: str | None = None  # how the program ended, if badly
    runs: int = 0  # of the program
    seconds: float = 0.0


def fix(job: FixJob, progress: Callable[[str], None]) -> FixRun:
    """Run the search. On Ctrl-C, or when the budget is spent, return what it has so far."""
    run, started = FixRun(), time.monotonic()
    deadline = started + job.budget
    with (
        tempfile.TemporaryDirectory(
            prefix="debugtrt-", ignore_cleanup_errors=True
        ) as scratch,
        hold(job.command, job.settings, Path(scratch), deadline) as program,
    ):
        try:
            while call := program.next_call():
                if call.bad_call is not None:
                    progress(call.bad_call)
                if call.bad_call is not None and not call.repeats_the_call:
                    searches, at = _place_of(call, run)
                    searches[at].call = call
                    program.resume(None)
                    continue
                search = _begin(call, run, program, job.patience, progress)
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
    run.runs, run.seconds = program.starts, time.monotonic() - started
    return run


def hold(
    command: Sequence[str],
    settings: Sequence[Sequence[str]],
    scratch: Path,
    deadline: float,
) -> Trials:
    """Start the program. It stops in each compile call, and waits for trials."""
    early = [pair for pair in settings if pair[0] in _TRACING_OPTIONS]
    later = [pair for pair in settings if pair[0] not in _TRACING_OPTIONS]
    plan = LaunchPlan(None, early, hooks=[f"{__package__}.intercept:Interceptor"])
    # Its output goes to standard error, which leaves standard output to the answer.
    return Trials(
        command, plan, scratch, deadline, {SETTINGS: json.dumps(later)}, stdout=2
    )


def _begin(
    call: CompileCall,
    run: FixRun,
    program: Trials,
    patience: float,
    progress: Callable[[str], None],
) -> OptionSearch:
    def trial(candidate: Candidate, build: bool) -> TrialResult:
        options = options_of(candidate, call)
        shown = str(Remedy(options)) or "the program's own options"
        progress(f"{'Building' if build else 'Dry run'} with {shown}")
        result = result_of(program.run((options, build), patience), build)
        said = (
            told(result.troubles[0])
            if result.troubles
            else str(result.split or "passes")
        )
        progress(f"  {said[:160]}")
        return result

    if call.repeats_the_call:
        searches, at = _place_of(call, run)
        searches[at] = OptionSearch(call, searches[at].start, trial)
        return searches[at]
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


def _place_of(call: CompileCall, run: FixRun) -> tuple[list[OptionSearch], int]:
    """The list and the index of the search that this compile has already had."""
    return next(
        (searches, at)
        for searches in run.calls
        for at, search in enumerate(searches)
        if search.call.number == call.number
    )


def _options_to_go_on_with(search: OptionSearch) -> dict[str, object] | None:
    if search.best is not None:
        return options_of(search.best, search.call)
    troubles = search.built[search.start].troubles
    return None if any(trouble.kind in STOPPERS for trouble in troubles) else {}
