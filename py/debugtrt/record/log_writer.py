"""Write what a process records outside any compile. Needs no torch."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..format.records import FORMAT
from ..format.runs import LogHeader
from .journal import Journal


class LogWriter:
    """Makes a new file in `folder`. Even with no record, the file shows that `run` took place."""

    def __init__(self, folder: Path, run: str, kind: str) -> None:
        self._journal = Journal(folder, run, kind)
        self.path, self.run, self.process = self._journal.path, run, os.getpid()
        rank = os.environ.get("RANK")
        self.header = LogHeader(kind, self._journal.started, run, rank, self.process)
        self.write({**vars(self.header), "format": FORMAT})

    def write(self, record: dict[str, Any]) -> None:
        self._journal.write(record)
        self._journal.close()  # there may never be another record


def mark_lost(folder: Path, run: str, kind: str) -> None:
    """Leave an empty file to show that a log has lost records.

    A compile's file shows by its missing end that it was cut short, but a log has no end. Even a
    full disk takes an empty file, and readers count it as lost.
    """
    with suppress(OSError):
        Journal(folder, run, kind).close()
