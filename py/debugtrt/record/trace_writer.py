"""The file of one process's traces. Needs no torch."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ..format.records import FORMAT
from ..format.traces import TRACES_SUFFIX, Trace, TracesHeader
from .journal import Journal


def mark_lost_traces(folder: Path, run: str) -> None:
    """A compile's file shows by its missing end that it is cut short, and this kind can't.

    So leave an empty one, which even a full disk takes, and which readers count as lost.
    """
    with suppress(OSError):
        Journal(folder, run, "dynamo", TRACES_SUFFIX).close()


class TraceWriter:
    """Makes a new file in `folder`. Even with no trace, that shows that `run` took place."""

    def __init__(self, folder: Path, run: str) -> None:
        self._journal = Journal(folder, run, "dynamo", TRACES_SUFFIX)
        self.path, self.process = self._journal.path, os.getpid()
        rank = os.environ.get("RANK")
        header = TracesHeader(self._journal.started, run, rank, self.process)
        self._write({"type": "dynamo", "format": FORMAT, **vars(header)})

    def write(self, trace: Trace) -> None:
        self._write({"type": "trace", **trace.to_dict()})

    def _write(self, record: dict[str, object]) -> None:
        self._journal.write(record)
        self._journal.close()  # there may never be another
