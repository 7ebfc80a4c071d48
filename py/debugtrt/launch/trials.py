"""Compile in another process, which may crash or hang without taking this one along."""

from __future__ import annotations

import contextlib
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from .deaths import frames_in
from .errors import LaunchError
from .signals import death_of

T = TypeVar("T")
Progress = Callable[[str, str], None]  # is told the phase and the name of each stage
Trial = Callable[[Progress], T]  # it and its result must pickle


class OutOfTime(Exception):
    """The time budget is spent."""


@dataclass(frozen=True)
class Stopped:
    """A trial that crashed or hung, and the stage that it was in."""

    phase: str
    stage: str
    how: str
    hung: bool
    stack: Sequence[str] = ()  # Python's, after a crash


class Trials:
    """The worker is kept from one trial to the next: starting one takes seconds."""

    def __init__(self, imports: Sequence[str], scratch: Path, deadline: float) -> None:
        self._command = [sys.executable, "-m", f"{__package__}.worker", *imports]
        self._log = scratch / "worker.log"
        self._deadline = deadline
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        self._ready = False
        self.count = 0
        self.slowest_stage = 0.0

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    **_out_of_reach_of_ctrl_c(),
                )
            self._replies, self._ready = queue.SimpleQueue(), False
            arguments = self._process.stdout, self._replies
            threading.Thread(target=_read, args=arguments, daemon=True).start()
        return self._process

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            process.kill()
            process.wait()
            with contextlib.suppress(OSError):
                process.stdin.close()

    def run(self, trial: Trial[T], patience: float) -> T | Stopped:
        """A stage that takes more than `patience` seconds counts as a hang."""
        process = self.start()
        assert process.stdin is not None
        if not self._ready and self._next(float("inf"))[0] != "ready":
            lines = self._log.read_text(errors="replace").strip().splitlines() or [
                "no message"
            ]
            raise LaunchError(f"The process that compiles did not start: {lines[-1]}")
        self._ready = True
        self.count += 1
        # The reader reports a worker that has ended. Windows says EINVAL for its pipe.
        with contextlib.suppress(OSError):
            pickle.dump((trial, patience), process.stdin)
            process.stdin.flush()

        phase, stage = "export", ""
        while True:
            started = time.monotonic()
            kind, *content = self._next(patience)
            if kind == "stage":
                phase, stage = content
            elif kind == "silent":
                self.close()
                return Stopped(phase, stage, f"no progress for {patience:g} s", True)
            elif kind == "ended":
                how = _how_it_ended(process.wait())
                self.close()
                stack = frames_in(
                    self._log.read_text(errors="replace").rpartition(
                        "Fatal Python error"
                    )[2]
                )
                return Stopped(phase, stage, how, False, stack)
            self.slowest_stage = max(self.slowest_stage, time.monotonic() - started)
            if kind == "result":
                result: T = content[0]
                if not content[1]:  # its GPU is lost, so every later trial would fail
                    self.close()
                return result

    def _next(self, patience: float) -> tuple[Any, ...]:
        left = self._deadline - time.monotonic()
        if left > 0:
            with contextlib.suppress(queue.Empty):
                return self._replies.get(
                    timeout=min(left, patience, threading.TIMEOUT_MAX)
                )
        if left <= patience:
            raise OutOfTime
        return ("silent",)


def _out_of_reach_of_ctrl_c() -> dict[str, Any]:
    """Ctrl-C is for this process to act on. In the worker it would pass for a crash."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def _read(stream: IO[bytes], replies: queue.SimpleQueue[tuple[Any, ...]]) -> None:
    with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(stream))
    replies.put(("ended",))


def _how_it_ended(status: int) -> str:
    if death := death_of(status):
        return f"the process was killed by {death}"
    return f"the process exited with status {status}"
