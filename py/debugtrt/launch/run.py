"""Run a program once, in a child interpreter, and collect what its compiles did.

run_program (this process)           every Python process of the program
  LaunchPlan.environment    ------>    startup/sitecustomize.py
  SignalRelay                            instrument.start, once torch is imported
  RunResult                 <------        Recorder and Notes
"""

from __future__ import annotations

import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..format.file_names import is_of_run
from ..format.records import ProcessDeath
from ..query.model import Compile
from ..query.reader import read_recording
from ..query.runs import RecordedRun
from ..record.trace_writer import TraceWriter
from .deaths import add_to_recording, deaths
from .errors import LaunchError
from .notes import CompileNote, Notes
from .options import check_options
from .plan import RUN, LaunchPlan
from .signals import SignalRelay

_SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class RunResult:
    """
    Attributes:
        process: The id of the program's first process.
        status: Its exit status; negative for the signal that killed it.
        compiles: How each compile of any process ended, recorded or not.
        run: What can be read back of them.
        deaths: By process id, those that crashed or ended in the middle of a compile.
    """

    process: int
    status: int
    compiles: Sequence[CompileNote]
    run: RecordedRun
    deaths: Mapping[int, ProcessDeath]

    @property
    def recorded(self) -> Sequence[Compile]:
        return self.run.compiles


def run_program(command: Sequence[str], plan: LaunchPlan) -> RunResult:
    """`command` is from `launch.target`. Raises LaunchError if the plan is wrong."""
    check_options(plan.settings)
    with tempfile.TemporaryDirectory(
        prefix="debugtrt-", ignore_cleanup_errors=True
    ) as scratch:
        notes = Notes(Path(scratch))
        with SignalRelay() as relay:
            environment = plan.environment(notes.folder)
            # Descriptors that the shell opened, as for 3<file, are the program's.
            child = subprocess.Popen(command, env=environment, close_fds=False)
            relay.watch(child)
            status = _wait(child, relay, notes)
        if (refusal := notes.refusal()) is not None:
            raise LaunchError(refusal)
        run = _read_back(Path(plan.folder), notes.recordings(), environment[RUN])
        compiles = notes.compiles()
        died = deaths(child.pid, status, compiles, notes.stacks())
    for compile_ in run.compiles:
        death = died.get(compile_.process or -1)
        # Without a stack or a status, the process may be alive, and writing.
        is_dead = death is not None and (death.stack or compile_.process == child.pid)
        if death is not None and is_dead and compile_.status == "unfinished":
            add_to_recording(compile_.file, death)
            compile_.death = death
    return RunResult(child.pid, status, compiles, run, died)


def _read_back(folder: Path, names: list[str], run: str) -> RecordedRun:
    """The whole folder is read, so that compiles have the numbers that --compile takes."""
    found, _ = read_recording(folder)  # the summary counts what is missing
    if not names and (found.compiles or found.trace_logs):
        with suppress(OSError):  # or else an older run would pass for this one
            TraceWriter(folder, run)
    ours = set(names)
    logs = (log for log in found.trace_logs if log.file.name in ours)
    compiles = [compile_ for compile_ in found.compiles if compile_.file.name in ours]
    traces = [trace for log in logs for trace in log.traces]
    lost = [name for name in found.lost_files if is_of_run(name, run)]
    return RecordedRun(run, compiles, traces, lost)


def _wait(child: subprocess.Popen[bytes], relay: SignalRelay, notes: Notes) -> int:
    look_at, refused = time.monotonic(), False
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(0.05)
        relay.pass_on(child)
        # A process that refuses exits, but a pool would start another, and so on for good.
        if time.monotonic() > look_at:
            if refused:
                child.terminate()
            refused = notes.refusal() is not None
            look_at = time.monotonic() + (_SECONDS_TO_STOP if refused else 1)
