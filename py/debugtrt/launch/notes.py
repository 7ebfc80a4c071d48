"""What the processes of a program leave for the parent: small files in one folder.

    PID-ID.running, .compiled, .failed    a compile; it names the recording's file
    NAME.recorded                         the recording's file NAME belongs to this run
    PID.refused                           why the process can't do what the command asks
    PID.stack                             the Python stack, if the process died of a signal

How a compile ended is in a file's name, so the parent learns it even if the disk is full.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..format.runs import COMPILED, FAILED, RUNNING


class CompileNote(NamedTuple):
    process: int
    state: str
    file: str  # its name in the recording's folder; "" if it has none


@dataclass(frozen=True)
class Notes:
    """Writing never raises: the folder is gone for a process that outlives the run."""

    folder: Path

    def compile_runs(self, compile_id: int, file: Path | None) -> None:
        self._write(f"{os.getpid()}-{compile_id}.{RUNNING}", file.name if file else "")
        if file is not None:
            self.records_in(file)

    def records_in(self, file: Path) -> None:
        self._write(f"{file.name}.recorded", "")

    def compile_ends(self, compile_id: int, state: str) -> None:
        # A hook may yet fail a compile that has been noted as compiled.
        for earlier in (RUNNING, COMPILED):
            note = self.folder / f"{os.getpid()}-{compile_id}.{earlier}"
            with suppress(OSError):
                note.replace(note.with_suffix(f".{state}"))

    def refuse(self, reason: str) -> None:
        self._write(f"{os.getpid()}.draft", reason)
        with suppress(OSError):  # the parent is watching, and must not read half of it
            draft = self.folder / f"{os.getpid()}.draft"
            draft.replace(draft.with_suffix(".refused"))

    def compiles(self) -> list[CompileNote]:
        return [
            CompileNote(int(note.stem.partition("-")[0]), state, _read(note))
            for state in (RUNNING, COMPILED, FAILED)
            for note in sorted(self.folder.glob(f"*.{state}"))
        ]

    def recordings(self) -> list[str]:
        return sorted(note.stem for note in self.folder.glob("*.recorded"))

    def refusal(self) -> str | None:
        return next(map(_read, self.folder.glob("*.refused")), None)

    def stacks(self) -> dict[int, str]:
        found = {int(note.stem): _read(note) for note in self.folder.glob("*.stack")}
        return {process: text for process, text in sorted(found.items()) if text}

    def _write(self, name: str, text: str) -> None:
        with suppress(OSError):
            (self.folder / name).write_text(text, "utf-8", "backslashreplace")


def _read(note: Path) -> str:
    try:
        return note.read_text("utf-8", "replace")
    except OSError:  # renamed by a process that is still running
        return ""
