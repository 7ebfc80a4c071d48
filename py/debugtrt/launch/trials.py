"""Run repeated compiles in a child process, which may crash or hang.

`serving.py` is the child's side.

The child follows a `LaunchPlan`, as the program of `debugtrt run` does. A trial's result is its
recording. If a compile crashed or hung, the recording also says how its process died.
"""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..format.records import ProcessDeath
from ..query.reader import read_recording
from ..query.runs import RecordedRun
from .child import Child
from .errors import LaunchError
from .plan import LaunchPlan, new_run_id
from .signals import failure_of_status

_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


class OutOfTime(Exception):
    """The time budget is spent."""


@dataclass(frozen=True)
class Trial:
    run: RecordedRun
    death: ProcessDeath | None = (
        None  # if its process crashed, or was killed for hanging
    )
    hung: bool = False

    @property
    def last_stage(self) -> tuple[str, str] | None:
        """The phase and the name of the last stage that the trial reached."""
        for compile_ in self.run.compiles[-1:]:
            for stage in filter(None, [compile_.running, *compile_.stages[-1:]]):
                return stage.phase, stage.name
        return None


class Trials(contextlib.ExitStack):
    """::

        while (call := trials.next_call()) is not None:     the child is ready for trials
            trials.run(...)                                 any number of times
            trials.resume(...)                              the child goes on

    If a trial runs in the child's own process and crashes, the child dies too. It is then started
    again, and run up to the same call.

    Args:
        environment: Variables on top of the plan's.
        popen: More arguments for `subprocess.Popen`.
    """

    def __init__(
        self,
        command: Sequence[str],
        plan: LaunchPlan,
        scratch: Path,
        deadline: float,
        environment: Mapping[str, str],
        **popen: Any,
    ) -> None:
        super().__init__()
        self.starts = self.count = 0  # of the child, and of trials
        self.slowest_stage = 0.0
        self._scratch, self._deadline = scratch, deadline
        self._child = self.enter_context(
            Child(command, plan, new_run_id(), scratch, environment, **popen)
        )
        self._link: Any = None
        self._trial_process: int | None = None
        self._answers: list[object] = []  # the answers that resumed earlier calls
        self._start()
        self.callback(self._stop)

    @property
    def ending(self) -> str | None:
        """How the child ended, if it ended badly. Otherwise None."""
        return failure_of_status(self._child.process.poll() or 0)

    def next_call(self) -> Any:
        """Wait until the child pauses, and return its message. None once it has ended."""
        while time.monotonic() < self._deadline:
            with contextlib.suppress(queue.Empty):
                self._link, call = self._child.waiting.get(timeout=0.05)
                return call
            if self._child.refusal is not None:
                raise LaunchError(self._child.refusal)
            if self._child.process.poll() is not None:
                return None
        raise OutOfTime

    def resume(self, answer: object) -> None:
        """Let the child go on, with `answer` as what `serve` returns."""
        if self._link is None:
            self._restart()
        self._answers.append(answer)
        self._release(answer)

    def run(self, request: object, patience: float) -> Trial:
        """A stage that takes more than `patience` seconds counts as a hang."""
        if self._link is None:
            self._restart()
        self.count += 1
        folder = self._scratch / f"trial-{self.count}"
        folder.mkdir()
        process, status, hung = self._follow(
            ("try", request, folder, patience), patience
        )
        found, problems = read_recording(folder)
        shutil.rmtree(folder, ignore_errors=True)
        run, death = RecordedRun(None, found.compiles, found.logs), None
        if hung:
            death = ProcessDeath(f"made no progress for {patience:g} s", [])
        elif status is not None:
            how = failure_of_status(status) or "exited with status 0"
            death = ProcessDeath(how, self._child.stack_of(process))
        unfinished = [c for c in run.compiles if c.status == "unfinished"]
        if death is None and (problems or found.lost_files or unfinished):
            raise LaunchError(
                f"A trial could not be recorded in {folder.parent}. Free some space there, or "
                "set TMPDIR to another folder."
            )
        for compile_ in unfinished:
            compile_.death = death
        return Trial(run, death, hung)

    def _follow(self, message: object, patience: float) -> tuple[int, int | None, bool]:
        """Run a trial. Returns its process id, its status if it died, and whether it hung."""
        process, hung = self._child.process.pid, False
        try:
            self._link.send(message)
            while (left := self._deadline - (began := time.monotonic())) > 0:
                if not self._link.poll(min(left, patience, 1e6)):
                    if left > patience:
                        hung = True
                        self._kill_trial()
                    continue
                kind, content = self._link.recv()
                if not hung:
                    self.slowest_stage = max(
                        self.slowest_stage, time.monotonic() - began
                    )
                if kind == "began":
                    process = self._trial_process = content
                elif kind in ("ended", "lost its GPU"):
                    self._trial_process = None
                    if kind == "lost its GPU":  # every later trial there would fail
                        self._stop()
                    return process, content or None, hung
        except (EOFError, OSError):
            self._trial_process = None
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.process.wait(5)
            self._stop()
            return process, self._child.process.returncode, hung
        raise OutOfTime

    def _start(self) -> None:
        self.starts += 1
        self._child.start()

    def _restart(self) -> None:
        self._start()
        for index in range(len(self._answers) + 1):
            if self.next_call() is None:
                raise LaunchError(
                    "A trial crashed the program, and when run again it ended before the "
                    "same compile. Save the model with torch.export.save, and pass that file."
                )
            if index < len(self._answers):
                self._release(self._answers[index])

    def _release(self, answer: object) -> None:
        link, self._link = self._link, None
        with link, contextlib.suppress(OSError):
            link.send(("resume", answer))

    def _kill_trial(self) -> None:
        process, self._trial_process = self._trial_process, None
        if process is not None:
            with contextlib.suppress(OSError):
                os.kill(process, _KILL)

    def _stop(self) -> None:
        self._kill_trial()
        self._child.process.kill()
        self._child.process.wait()
        link, self._link = self._link, None
        if link is not None:
            link.close()
