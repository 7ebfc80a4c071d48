"""Run a program once, in a child interpreter, and collect what its compiles did.

run_program (this process)           every Python process of the program
  Child                     ------>    startup/sitecustomize.py
  SignalRelay                            instrument.start, once torch is imported
  RunResult                 <------        Recorder
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..format.file_names import is_of_run, is_ours
from ..format.records import ProcessDeath
from ..format.runs import COMPILED, FAILED, RUN_LOG, RUNNING, RunEnd
from ..query.model import Compile, RunLog
from ..query.reader import read_recording
from ..query.runs import RecordedRun
from ..record.log_writer import LogWriter
from .child import Child, CompileNote
from .errors import LaunchError
from .plan import RUN, LaunchPlan, new_run_id
from .signals import SignalRelay, failure_of_status

_SECONDS_TO_STOP = 5
_STATES = {"compiled": COMPILED, "failed": FAILED, "unfinished": RUNNING}


@dataclass(frozen=True)
class RunResult:
    """
    Attributes:
        process: The id of the program's first process.
        status: Its exit status; negative for the signal that killed it.
        compiles: How each compile of any process ended, recorded or not.
        run: What can be read back of them.
        deaths: By process id, those that crashed or ended in the middle of a compile.
        end: What the recording says of the program's end.
    """

    process: int
    status: int
    compiles: Sequence[CompileNote]
    run: RecordedRun
    deaths: Mapping[int, ProcessDeath]
    end: RunEnd

    @property
    def recorded(self) -> Sequence[Compile]:
        return self.run.compiles


def run_program(command: Sequence[str], plan: LaunchPlan) -> RunResult:
    """`command` is from `launch.target`. Raises LaunchError if a process refuses the plan."""
    assert plan.folder is not None
    folder, run_id, log = Path(plan.folder), new_run_id(), None
    with suppress(
        OSError
    ):  # a full disk leaves an empty file, which readers count as lost
        log = LogWriter(folder, run_id, RUN_LOG)
    with (
        tempfile.TemporaryDirectory(
            prefix="debugtrt-", ignore_cleanup_errors=True
        ) as scratch,
        # Descriptors that the shell opened, as for 3<file, are the program's.
        Child(command, plan, run_id, Path(scratch), close_fds=False) as child,
    ):
        with SignalRelay() as relay:
            child.start()
            relay.watch(child.process)
            status = _wait(child, relay)
        first, compiles, died = child.process.pid, child.compiles, child.deaths()
    if child.refusal is not None:
        _write_end(folder, run_id, log, RunEnd(refusal=child.refusal))
        raise LaunchError(child.refusal)
    run = _read_back(folder, child.files, run_id)
    compiles += [
        CompileNote(c.process or 0, c.number, _STATES[c.status], c.file.name)
        for c in run.compiles
        if c.file.name not in child.files
    ]
    for compile_ in run.compiles:
        death = died.get(compile_.process or -1)
        # With neither a stack nor an exit status, the process may still be alive and writing.
        is_dead = death is not None and (death.stack or compile_.process == first)
        if death is not None and is_dead and compile_.status == "unfinished":
            add_death(compile_.file, death)
            compile_.death = death
    stack = died[first].stack if first in died else []
    end = RunEnd(failure_of_status(status), None, stack, _unrecorded(compiles, run))
    _write_end(folder, run_id, log, end)
    # Add the end from memory, since a full disk may have kept it out of the file.
    run.logs.append(RunLog(RUN_LOG, "", run_id, None, os.getpid(), folder, end=end))
    return RunResult(first, status, compiles, run, died, end)


def record_refusal(folder: Path, reason: str) -> None:
    """Record that a run could not start, so that readers don't take the previous run for it."""
    if folder.is_dir() and any(is_ours(file.name) for file in folder.iterdir()):
        _write_end(folder, new_run_id(), None, RunEnd(refusal=reason))


def _write_end(folder: Path, run: str, log: LogWriter | None, end: RunEnd) -> None:
    # Readers don't pass a run that has no end, so a failed write is safe.
    with suppress(OSError):
        if log is None or not log.path.exists():  # the program may empty the folder
            log = LogWriter(folder, run, RUN_LOG)
        log.write({"type": "end", **vars(end)})


def _unrecorded(compiles: Sequence[CompileNote], run: RecordedRun) -> dict[str, str]:
    """The state of each compile whose file does not show it."""
    status = {compile_.file.name: compile_.status for compile_ in run.compiles}
    return {
        note.file or f"a compile of process {note.process} (#{number})": note.state
        for number, note in enumerate(compiles)
        if note.file not in status
        or (note.state != RUNNING and status[note.file] == "unfinished")
    }


def _read_back(folder: Path, named: set[str], run: str) -> RecordedRun:
    """This run's files. The whole folder is read, so that compile numbers match --compile."""
    found, _ = read_recording(folder)  # the summary counts what is missing
    # An id that the user chose may be shared with commands that are still running.
    is_shared = os.environ.get(RUN) == run

    def is_own(file: Compile | RunLog) -> bool:
        return file.file.name in named or (file.run == run and not is_shared)

    return RecordedRun(
        run,
        list(filter(is_own, found.compiles)),
        [log for log in found.logs if is_own(log) and log.type != RUN_LOG],
        [name for name in found.lost_files if is_of_run(name, run)],
    )


def add_death(file: Path, death: ProcessDeath) -> None:
    """Append the death, in place of any line that the process left half written."""
    with suppress(OSError), file.open("r+b") as stream:
        stream.seek(stream.read().rfind(b"\n") + 1)
        stream.write(json.dumps({"type": "death", **vars(death)}).encode() + b"\n")
        stream.truncate()


def _wait(child: Child, relay: SignalRelay) -> int:
    stop_at = time.monotonic() + _SECONDS_TO_STOP
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.process.wait(0.05)
        relay.pass_on(child.process)
        # A process that refuses the plan exits, but a pool would restart it forever. So stop the
        # program if it is still running a few seconds later.
        if child.refusal is None:
            stop_at = time.monotonic() + _SECONDS_TO_STOP
        elif time.monotonic() > stop_at:
            child.process.terminate()
