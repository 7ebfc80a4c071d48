"""One compile of a program or a candidate script, as a trial for another process."""

from __future__ import annotations

import re
import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from ...checks.verify.hook import Verify
from ...record.causes.frames import is_ours
from ..program import compile_program, load_program
from ..trials import Progress, Stopped, Trials
from .outcome import CRASH, HANG, Failure, frame_text, step_of
from .watcher import Watcher, unstaged


@dataclass(frozen=True)
class Attempt:
    path: Path  # a .pt2 file, or a script that defines `program`
    options: Mapping[str, Any]
    verify: bool

    def run_in(self, trials: Trials, patience: float) -> Failure | None:
        """None if it compiles."""
        result = trials.run(self, patience)
        if not isinstance(result, Stopped):
            return result
        cause = () if result.hung else (result.how,)
        kind = HANG if result.hung else CRASH
        message = f"a {kind}: {result.how}"
        frames = re.findall(r'File "(.*)", line (\d+) in (.*)', "\n".join(result.stack))
        stack = tuple(frame_text(*frame) for frame in frames if not is_ours(frame[0]))
        step = step_of(result.stage)
        return Failure(result.phase, step, kind, cause, message, traceback=stack)

    def __call__(self, progress: Progress) -> Failure | None:
        watcher = None
        try:
            progress("export", "")
            is_script = self.path.suffix == ".py"
            program = _program_of(self.path) if is_script else load_program(self.path)
            watcher = Watcher(program, progress)
            hooks = [watcher, Verify()] if self.verify else [watcher]
            progress("input", "")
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
