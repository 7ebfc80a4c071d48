"""Run the user's program, stop it in each compile call, and have it run trials there."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from ..errors import LaunchError
from ..notes import Notes
from ..plan import LaunchPlan, new_run_id
from ..signals import death_of, failure_of_status
from ..trials import OutOfTime
from .evidence import ADDRESS, CompileCall, TrialResult, Trouble

# These act before the compile call, so the launcher sets them. Trials set the others.
_TRACING_OPTIONS = ("ir", "strict")
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


class HeldProgram(contextlib.ExitStack):
    """::

        while call := program.next_call():
            program.run_trial(...)      any number of times
            program.resume(...)

    A trial that runs in the program's own process, as on a GPU, takes the program along
    if it crashes. Only then is the program run again, as far as the same call.
    """

    def __init__(
        self,
        command: Sequence[str],
        settings: Sequence[Sequence[str]],
        scratch: Path,
        deadline: float,
        patience: float,
    ) -> None:
        super().__init__()
        self.runs = 0
        self._command, self._deadline, self._patience = command, deadline, patience
        self._notes = Notes(scratch)
        key = secrets.token_hex(16)
        listener = self.enter_context(Listener(authkey=key.encode()))
        early = [pair for pair in settings if pair[0] in _TRACING_OPTIONS]
        later = [pair for pair in settings if pair[0] not in _TRACING_OPTIONS]
        hook = f"{__package__}.intercept:Interceptor"
        plan = LaunchPlan(str(scratch / "recording"), early, hooks=[hook])
        self._environment = plan.environment(scratch, new_run_id())
        self._environment[ADDRESS] = json.dumps([listener.address, key, later])
        self._arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._connection: Any = None
        self._trial_process: int | None = None
        self._resumed: list[Mapping[str, Any] | None] = []
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        self._process = self._start()
        self.callback(self._stop)

    @property
    def ending(self) -> str | None:
        """How the program ended, if it has, and badly."""
        return failure_of_status(self._process.poll() or 0)

    def next_call(self) -> CompileCall | None:
        """None once the program has ended."""
        while time.monotonic() < self._deadline:
            with contextlib.suppress(queue.Empty, EOFError):
                self._connection = self._arrivals.get(timeout=0.05)
                call: CompileCall = self._connection.recv()
                return call
            if (refusal := self._notes.refusal()) is not None:
                raise LaunchError(refusal)
            if self._process.poll() is not None:
                return None
        raise OutOfTime

    def resume(self, options: Mapping[str, Any] | None) -> None:
        """Let the call go on with these options. With None it raises an error."""
        if self._connection is None:
            self._restart()
        self._resumed.append(options)
        self._release(options)

    def run_trial(self, options: Mapping[str, Any], build: bool) -> TrialResult:
        if self._connection is None:
            self._restart()
        result: TrialResult | None = None
        hung, phase, stage, known = False, "input", "", TrialResult()
        try:
            self._connection.send(("try", options, build, self._patience))
            while True:
                left = self._deadline - time.monotonic()
                if left <= 0:
                    raise OutOfTime
                if not self._connection.poll(min(left, self._patience)):
                    if left > self._patience:
                        hung = True
                        self._kill_trial()
                    continue
                kind, content = self._connection.recv()
                if kind == "began":
                    self._trial_process = content
                elif kind == "stage":
                    phase, stage, known = content
                elif kind == "result":
                    result = content
                else:
                    status = content
                    break
        except (EOFError, OSError):
            self._trial_process = None
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._stop()
            status = self._process.returncode
        self._trial_process = None
        if hung:
            silence = f"no progress for {self._patience:g} s"
            return replace(known, troubles=(Trouble("hang", phase, stage, silence),))
        death = death_of(status)
        how = f"was killed by {death}" if death else f"ended with status {status}"
        crash = Trouble("crash", phase, stage, f"the process {how}")
        return result or replace(known, troubles=(crash,))

    def _start(self) -> subprocess.Popen[bytes]:
        self.runs += 1
        # Its output goes to standard error, which leaves standard output to the answer.
        return subprocess.Popen(self._command, env=self._environment, stdout=2)

    def _restart(self) -> None:
        self._process = self._start()
        for index in range(len(self._resumed) + 1):
            if self.next_call() is None:
                raise LaunchError(
                    "A trial crashed the program, and when run again it ended before the "
                    "same compile. Save the model with torch.export.save, and give that."
                )
            if index < len(self._resumed):
                self._release(self._resumed[index])

    def _release(self, options: Mapping[str, Any] | None) -> None:
        connection, self._connection = self._connection, None
        with connection, contextlib.suppress(OSError):
            connection.send(("resume", options))

    def _accept(self, listener: Listener) -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                self._arrivals.put(listener.accept())

    def _kill_trial(self) -> None:
        process, self._trial_process = self._trial_process, None
        if process is not None:
            with contextlib.suppress(OSError):
                os.kill(process, _KILL)

    def _stop(self) -> None:
        self._kill_trial()
        self._process.kill()
        self._process.wait()
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()
