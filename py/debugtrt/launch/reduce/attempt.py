"""One compile of a program or a candidate script, as a trial for another process.

That process is `python -m debugtrt.launch.reduce.attempt [IMPORT ...]`.
"""

from __future__ import annotations

import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from ...checks.verify.hook import Verify
from ...format.findings import Finding
from ...nogpu.mode import STAND_IN
from ...record.causes.frames import is_ours
from ..errors import LaunchError
from ..plan import LaunchPlan
from ..program import compile_program, load_program
from ..serving import serve
from ..signals import leave_no_core_file
from ..trials import Trials
from .outcome import CRASH, HANG, failure, frame_text
from .watcher import Watcher, unstaged


@contextmanager
def start_worker(
    imports: Sequence[str], scratch: Path, deadline: float
) -> Iterator[Trials]:
    """Start the worker. It is kept between trials, since starting one takes seconds."""
    command = [sys.executable, "-m", __name__, *imports]
    # It must see the same devices as this process, which writes the scripts.
    same = {STAND_IN: os.environ.get(STAND_IN, "0")}
    # Keep Ctrl-C from the worker, where it would look like a crash. This process handles it.
    apart: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    path = scratch / "worker.log"
    with (
        path.open("wb") as log,
        Trials(
            command,
            LaunchPlan(None),
            scratch,
            deadline,
            same,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **apart,
        ) as trials,
    ):
        if trials.next_call() is None:
            last = path.read_text(errors="replace").strip().rpartition("\n")[2]
            raise LaunchError(
                f"The process that compiles did not start: {last or 'no message'}"
            )
        yield trials


@dataclass(frozen=True)
class Attempt:
    path: Path  # a .pt2 file, or a script that defines `program`
    options: Mapping[str, Any]
    verify: bool

    def run_in(self, trials: Trials, patience: float) -> Finding | None:
        """Run the attempt as a trial. Returns its failure, or None if it compiles."""
        trial = trials.run(self, patience)
        if (death := trial.death) is None:
            found = [finding for log in trial.run.logs for finding in log.findings]
            return found[0] if found else None
        phase, stage = trial.last_stage or ("export", "")
        kind, cause = (HANG, ()) if trial.hung else (CRASH, (death.how,))
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', "\n".join(death.stack))
        stack = tuple(frame_text(*frame) for frame in frames if not is_ours(frame[0]))
        message = f"a {kind}: the process {death.how}"
        return failure(kind, message, phase, stage, same_if=cause, traceback=stack)

    def __call__(self) -> Finding | None:
        watcher = None
        try:
            is_script = self.path.suffix == ".py"
            program = _program_of(self.path) if is_script else load_program(self.path)
            watcher = Watcher(program)
            hooks = [watcher, Verify()] if self.verify else [watcher]
            compile_program(program, **self.options, graph_hooks=hooks)
        except Exception as error:
            if watcher is None:
                return unstaged("export", error)
            return watcher.failure or unstaged("input", error)
        return None


def _program_of(script: Path) -> Any:
    run_path = runpy.run_path
    # The script runs the files given with --import, which the worker has run already.
    with mock.patch.object(runpy, "run_path"):
        return run_path(str(script))["program"]


if __name__ == "__main__":
    import torch_tensorrt  # noqa: F401

    leave_no_core_file()
    for file in sys.argv[1:]:
        runpy.run_path(file)
    serve("ready", lambda attempt: attempt(), fork=False)
