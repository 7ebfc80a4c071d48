"""The Recorder of a launched program, which also says how far each compile has come."""

from __future__ import annotations

import atexit
import os
from contextlib import suppress
from pathlib import Path

from torch.fx import GraphModule

from ..checks.call_errors import unexplained_ending
from ..format.findings import Finding
from ..format.runs import COMPILED, FAILED, RUNNING, Trace
from ..graphs.hook_api import GraphHookError, GraphHookInfo, Phase
from ..record.attempts import EarlyFailure
from ..record.recorder import Recorder
from .child import CompileNote, LogNote, tell_parent


class ReportingRecorder(Recorder):
    """Tells the parent of each compile, and the terminal, if there is one, of each stage."""

    # The parent has checked that the folder is writable. If that changes, the summary says so.
    _checked = staticmethod(lambda directory: Path(directory))

    def __init__(self, directory: str) -> None:
        super().__init__(directory)
        self._noted: dict[int, Path | None] = {}
        self._has_a_failure = False
        atexit.register(self._explain_ending)
        self._on_terminal = os.isatty(2) and os.environ.get("TERM") != "dumb"

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        super().before_stage(gm, info)
        if info.compile_id not in self._noted:
            self._noted[info.compile_id] = self._file_of(info)
            self._tell(info.compile_id, RUNNING)
        if self._on_terminal:
            line = ascii(f"debugtrt: stage {info.index}, {info.phase} {info.name}")[
                1:-1
            ]
            # The cursor goes back to the margin, so other output overwrites the line.
            _show(f"{line[:79]}\r")

    def failed_before_start(self, failure: EarlyFailure) -> None:
        compile_id = -1 - len(self._noted)  # the compiler counts from 0 upwards
        self._noted[compile_id] = None
        with suppress(OSError):
            super().failed_before_start(failure)
            self._noted[compile_id] = self.files[-1]
        self._tell(compile_id, FAILED)

    def _explain(
        self, gm: GraphModule, info: GraphHookInfo, error: BaseException
    ) -> None:
        """Add no notes, and cut a finding's message to one line: the parent explains it later."""
        if isinstance(error, GraphHookError) and getattr(error, "finding", None):
            error.args = (str(error).partition("\n")[0],)

    def _explain_early(self, file: Path, failure: EarlyFailure) -> None:
        """Do nothing, since the parent explains early failures too."""

    def traced(self, trace: Trace, files: list[str]) -> None:
        super().traced(trace, files)
        if self._traces is not None:
            tell_parent(LogNote(self._traces.path.name))

    def after_compile(self, found: Finding, of: str | None = None) -> None:
        super().after_compile(found, of)
        if self._calls is not None:
            tell_parent(LogNote(self._calls.path.name))

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if self._on_terminal:
            _show("")
        super().__call__(gm, info)
        if info.error is not None:
            self._tell(info.compile_id, FAILED)
        elif info.phase is Phase.COMPILED:
            self._tell(info.compile_id, COMPILED)

    def _explain_ending(self) -> None:
        """Record the error that ended the program, unless a failed compile explains it."""
        if not self._has_a_failure and (found := unexplained_ending()):
            self.after_compile(found)

    def _tell(self, compile_id: int, state: str) -> None:
        self._has_a_failure |= state == FAILED
        if compile_id in self._noted:
            file = self._noted[compile_id]
            name = file.name if file else ""
            tell_parent(CompileNote(os.getpid(), compile_id, state, name))


def _show(line: str) -> None:
    """Write to the terminal, bypassing sys.stderr, which the program may close or replace."""
    with suppress(OSError):
        if os.isatty(
            2
        ):  # check again: the terminal may have gone, or been swapped for a file
            os.write(2, f"\x1b[K{line}".encode())
