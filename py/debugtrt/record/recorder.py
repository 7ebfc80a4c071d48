"""The graph hook that writes a recording, and explains a failure from what it wrote."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from ..format.findings import Finding
from ..format.runs import CALL_LOG, DYNAMO_LOG, Trace
from ..graphs.calls import CallWatch
from ..graphs.hook_api import (
    NOTE_TITLE,
    GraphHookInfo,
    Phase,
    add_note,
    note_for,
    titled,
)
from ..query.failure import explain_failure
from ..query.model import RecordingError
from ..query.reader import read_compile
from .attempts import EarlyFailure, note_compile
from .compile_writer import CompileWriter, write_early_failure
from .environment import run_id
from .journal import writable_folder
from .log_writer import LogWriter, mark_lost
from .plain_data import plain_finding
from .safety import warn_of_failure

_LOGGER = logging.getLogger("debugtrt")


class Recorder:
    """A graph hook that records every stage of every compile that it is given to.

    Each compile gets a new file in `directory`; read them with `debugtrt.load`. A failing
    compile's exception gains a note that says where the failure came from.

    Raises:
        OSError: `directory` can't be written.
    """

    read_only = True
    uses_code = False
    runs_last = True  # after the hooks whose findings it records

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = self._checked(directory)
        self.files: list[Path] = []
        # By compile id. None once the writer has failed.
        self._writers: dict[int, CompileWriter | None] = {}
        self._traces: LogWriter | None = None
        self._calls: LogWriter | None = None
        self._warned = self._lost_traces = False

    _checked = staticmethod(writable_folder)

    def __deepcopy__(self, memo: dict[int, Any]) -> Recorder:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process records its own compiles, into the same folder."""
        untouched = {"_warned": False, "_lost_traces": False}
        return dict(
            vars(self), files=[], _writers={}, _traces=None, _calls=None, **untouched
        )

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._write(gm, info, lambda writer: writer.begin(gm, info))

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._write(gm, info, lambda writer: writer.stage(gm, info))
        writer = self._writers[info.compile_id]
        if writer and (info.error is not None or info.phase is Phase.COMPILED):
            writer.close()
        if writer and info.phase is Phase.COMPILED and (watch := CallWatch.find(gm)):
            watch.listeners.append(partial(self.after_compile, of=writer.path.name))
        if info.error is not None:
            with suppress(Exception):  # the compile's own error matters more
                self._explain(gm, info, info.error)

    def failed_before_start(self, failure: EarlyFailure) -> None:
        file = write_early_failure(self.directory, failure)
        self.files.append(file)
        self._explain_early(file, failure)

    def _explain_early(self, file: Path, failure: EarlyFailure) -> None:
        text = explain_failure(read_compile(file)).text
        title = f"{NOTE_TITLE} 0 (input {failure.step})."
        add_note(failure.error, f"{title}\n{text}\nRecorded in {self.directory}")

    def _explain(
        self, gm: GraphModule, info: GraphHookInfo, error: BaseException
    ) -> None:
        if getattr(error, "finding", None):  # its own message is the explanation
            return
        note = self._note_from_recording(info) or note_for(gm, info)
        add_note(error, note)
        # Python 3.10 prints no notes, and torch.compile wraps the error without them.
        wrapped = torch._guards.CompileContext.try_get() is not None
        if sys.version_info < (3, 11) or (
            wrapped and info.settings.pass_through_build_failures
        ):
            _LOGGER.error("%s", note)

    def _note_from_recording(self, info: GraphHookInfo) -> str | None:
        """What `debugtrt why` would say, which includes the guilty node's lineage."""
        file = self._file_of(info)
        if file is not None:
            with suppress(RecordingError):
                answer = explain_failure(read_compile(file))
                return titled(info, f"{answer.text}\nRecorded in {self.directory}")
        return None

    def traced(self, trace: Trace, files: list[str]) -> None:
        """Dynamo is done with a function. `files` are the compiles that it led to."""
        try:
            log = self._traces = self._own_log(self._traces, DYNAMO_LOG)
            log.write({"type": "trace", **replace(trace, compiles=files).to_dict()})
        except OSError as error:
            if not self._lost_traces:
                mark_lost(self.directory, run_id(), DYNAMO_LOG)
            self._lost_traces = True
            self._warn_once(error)

    def after_compile(self, found: Finding, of: str | None = None) -> None:
        """Record a finding about a call. `of` is the file of the model's compile, if it has one.

        It goes into a log of this process, since a fork may call a model that it inherited.
        """
        try:
            log = self._calls = self._own_log(self._calls, CALL_LOG)
            said = plain_finding(found.for_users())
            log.write({"type": "finding", "finding": said, "of": of})
        except OSError as error:
            mark_lost(self.directory, run_id(), CALL_LOG)
            self._warn_once(error)

    def _own_log(self, log: LogWriter | None, kind: str) -> LogWriter:
        """`log`, or a new one if that belongs to another process or run."""
        if log is not None and (log.process, log.run) == (os.getpid(), run_id()):
            return log
        return LogWriter(self.directory, run_id(), kind)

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
