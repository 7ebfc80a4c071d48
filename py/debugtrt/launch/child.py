"""Run a child process for `run`, `fix` and `reduce`, and learn how it died.

A child's recording holds what it did. Over a connection, its processes also tell the parent the few
things that a recording can't: which files are theirs, how a compile ended if the disk is full, and
why they refuse the plan. On a fatal signal the Python stack goes to a file, since a signal handler
can't write to anything else.
"""

from __future__ import annotations

import dataclasses
import json
import os
import queue
import re
import secrets
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from pathlib import Path
from typing import Any, NamedTuple

from ..format.records import ProcessDeath
from ..format.runs import RUNNING
from ..nogpu.mode import STAND_IN
from .plan import RUN, LaunchPlan
from .signals import death_of

# startup/sitecustomize.py reads the first two, and can't import their names from here.
PLAN, _STACKS, _PARENT = "_DEBUGTRT_PLAN", "_DEBUGTRT_STACKS", "_DEBUGTRT_PARENT"
_ADDRESS = os.environ.get(
    _PARENT, ""
)  # read early, since a program may clear its variables


class CompileNote(NamedTuple):
    process: int
    number: int
    state: str
    file: str  # its name in the recording's folder; "" if it has none


class LogNote(NamedTuple):
    file: str


class Refusal(NamedTuple):
    reason: str


def connect() -> Any:
    """In a process of the child: a new connection to the parent."""
    address, key = json.loads(_ADDRESS)
    return Client(address, authkey=key.encode())


def tell_parent(note: CompileNote | LogNote | Refusal) -> None:
    """Send a note. This never raises, since a process may outlive the run or forbid sockets."""
    with suppress(Exception), connect() as link:
        link.send(note)
        link.recv()  # wait until the parent has the note, in case this process ends


class Child(ExitStack):
    """Every Python process of `command` follows `plan`. Call `start`, once or more.

    Attributes:
        files: The names of the recording's files that its processes have written.
        refusal: Why one of them can't follow the plan.
        waiting: (connection, first message) of each process that asks for more than a note.
    """

    process: subprocess.Popen[bytes]

    def __init__(
        self,
        command: Sequence[str],
        plan: LaunchPlan,
        run: str,
        scratch: Path,
        environment: Mapping[str, str] | None = None,
        **popen: Any,
    ) -> None:
        super().__init__()
        self.files: set[str] = set()
        self.refusal: str | None = None
        self.waiting: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        self._compiles: dict[tuple[int, int], CompileNote] = {}
        self._command, self._scratch, self._popen = command, scratch, popen
        key = secrets.token_hex(16)
        # On Linux this address needs no file, so neither a full disk nor a long TMPDIR matters.
        name = f"\0debugtrt-{secrets.token_hex(8)}" if sys.platform == "linux" else None
        listener = Listener(name, backlog=128, authkey=key.encode())
        self.callback(listener.close)
        startup = str(Path(__file__).with_name("startup"))
        path = filter(None, (startup, os.environ.get("PYTHONPATH")))
        self._environment = {
            STAND_IN: "1",
            **os.environ,
            RUN: run,
            PLAN: json.dumps(dataclasses.asdict(plan)),
            _STACKS: str(scratch),
            _PARENT: json.dumps([name or listener.address, key]),
            "PYTHONPATH": os.pathsep.join(path),
            **(environment or {}),
        }
        threading.Thread(target=self._listen, args=[listener], daemon=True).start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self._command, env=self._environment, **self._popen
        )

    @property
    def compiles(self) -> list[CompileNote]:
        """The latest state of each compile, recorded or not."""
        return list(self._compiles.values())

    def stack_of(self, process: int) -> list[str]:
        """The stack of the thread that got a fatal signal, outermost frame first."""
        threads = re.split(r"\n(?=\S)", self._dump_of(process))
        current = [t for t in threads if t.startswith(("Current thread", "Stack"))]
        lines = "".join(current[-1:] or threads).splitlines()
        return [line for line in reversed(lines) if line.startswith("  File ")]

    def deaths(self) -> dict[int, ProcessDeath]:
        """The processes that crashed or left a compile unfinished, by id. Call it at the end."""
        first, found = self.process.pid, {}
        for process in sorted(int(f.stem) for f in self._scratch.glob("*.stack")):
            # Pools end their idle workers with SIGTERM, so a stack alone does not mean a crash.
            dump = self._dump_of(process)
            if crash := re.search(r"^Fatal Python error: (.*)", dump, re.MULTILINE):
                found[process] = f"crashed ({crash[1]})"
        running = [note.process for note in self.compiles if note.state == RUNNING]
        for process in running:
            how = "ended" if process == first else "ended, or is still running,"
            found.setdefault(process, how)
        signal = death_of(self.process.returncode)
        # On Ctrl-C Python has printed the traceback itself.
        if signal and (signal != "SIGINT" or first in running):
            found[first] = f"was killed by {signal}"
        return {p: ProcessDeath(how, self.stack_of(p)) for p, how in found.items()}

    def _dump_of(self, process: int) -> str:
        file = self._scratch / f"{process}.stack"
        return file.read_text("ascii") if file.exists() else ""

    def _listen(self, listener: Listener) -> None:
        while True:
            try:
                link = listener.accept()
                self._take(link, link.recv())
            except (EOFError, ConnectionError, AuthenticationError):
                continue  # a process died in the middle of a message
            except OSError:  # the listener is closed
                return

    def _take(self, link: Any, note: Any) -> None:
        if isinstance(note, CompileNote):
            self._compiles[note.process, note.number] = note
            self.files.add(note.file)
        elif isinstance(note, LogNote):
            self.files.add(note.file)
        elif isinstance(note, Refusal):
            self.refusal = self.refusal or note.reason
        else:
            self.waiting.put((link, note))
            return
        with link:
            link.send(None)
