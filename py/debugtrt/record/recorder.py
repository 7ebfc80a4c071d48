"""The graph hook that writes a recording. `debugtrt.Recorder` adds explaining failures."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch.fx import GraphModule

from .._hook_api import GraphHookInfo, Phase, note_compile
from ..format.traces import Trace
from .compile_writer import CompileWriter
from .environment import run_id
from .journal import writable_folder
from .safety import warn_of_failure
from .trace_writer import TraceWriter, mark_lost_traces


class RecordingHook:
    """Gives each compile a `CompileWriter`. A writer that fails never fails the compile."""

    read_only = True
    uses_code = False
    runs_last = True  # after the hooks whose findings it records

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = self._checked(directory)
        self.files: list[Path] = []
        # By compile id. None once the writer has failed.
        self._writers: dict[int, CompileWriter | None] = {}
        self._traces: TraceWriter | None = None
        self._warned = self._lost_traces = False

    _checked = staticmethod(writable_folder)

    def __deepcopy__(self, memo: dict[int, Any]) -> RecordingHook:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process records its own compiles, into the same folder."""
        untouched = {"_warned": False, "_lost_traces": False}
        return dict(vars(self), files=[], _writers={}, _traces=None, **untouched)

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._write(gm, info, lambda writer: writer.begin(gm, info))

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._write(gm, info, lambda writer: writer.stage(gm, info))
        writer = self._writers[info.compile_id]
        if writer and (info.error is not None or info.phase is Phase.COMPILED):
            writer.close()

    def traced(self, trace: Trace, files: list[str]) -> None:
        """Dynamo is done with a function. `files` are the compiles that it led to."""
        try:
            if self._traces is None or self._traces.process != os.getpid():
                self._traces = TraceWriter(self.directory, run_id())
            self._traces.write(replace(trace, compiles=files))
        except OSError as error:
            if not self._lost_traces:
                mark_lost_traces(self.directory, run_id())
            self._lost_traces = True
            self._warn_once(error)

    def _warn_once(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            warn_of_failure("The recording", self.directory, error)

    def _file_of(self, info: GraphHookInfo) -> Path | None:
        """The compile's file, if all its stages so far are in it."""
        writer = self._writers[info.compile_id]
        return writer.path if writer else None

    def _write(
        self,
        gm: GraphModule,
        info: GraphHookInfo,
        step: Callable[[CompileWriter], None],
    ) -> None:
        # A collection now would age our short-lived objects, and bring on a full one.
        collecting = gc.isenabled()
        gc.disable()
        try:
            if info.compile_id not in self._writers:
                opened = CompileWriter(self.directory, gm, info)
                self._writers[info.compile_id] = opened
                self.files.append(opened.path)
                note_compile(self, opened.path.name)
            if writer := self._writers[info.compile_id]:
                step(writer)
        except Exception as error:  # a full disk, or a bug of ours
            self._writers[info.compile_id] = None
            self._warn_once(error)
        finally:
            if collecting:
                gc.enable()
