"""`debugtrt.Recorder`, which joins `record/` to `query/`: it reads what it has written."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress

import torch
from torch.fx import GraphModule

from ._hook_api import (
    NOTE_TITLE,
    EarlyFailure,
    GraphHookInfo,
    add_note,
    note_for,
    titled,
)
from .query.failure import explain_failure
from .query.model import RecordingError
from .query.reader import read_compile
from .record.compile_writer import write_early_failure
from .record.recorder import RecordingHook

_LOGGER = logging.getLogger("debugtrt")


class Recorder(RecordingHook):
    """A graph hook that records every stage of every compile that it is given to.

    Each compile gets a new file in `directory`; read them with `debugtrt.load`. A failing
    compile's exception gains a note that says where the failure came from.

    Raises:
        OSError: `directory` can't be written.
    """

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        super().__call__(gm, info)
        if info.error is not None:
            with suppress(
                Exception
            ):  # the compile's own error matters more than a note
                self._explain(gm, info, info.error)

    def failed_before_start(self, failure: EarlyFailure) -> None:
        file = write_early_failure(self.directory, failure)
        self.files.append(file)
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
