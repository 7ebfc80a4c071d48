"""The processes of a program that were killed, crashed, or ended in the middle of a compile."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ..format.records import ProcessDeath
from ..format.runs import RUNNING
from .notes import CompileNote
from .signals import death_of


def deaths(
    first: int, status: int, compiles: Iterable[CompileNote], stacks: Mapping[int, str]
) -> dict[int, ProcessDeath]:
    """By process id. `first` is the program's first process, which ended with `status`."""
    signal = death_of(status)
    found = {}
    for process, dump in stacks.items():
        # Pools end their idle workers with SIGTERM, so a stack alone does not mean a crash.
        if crash := re.search(r"^Fatal Python error: (.*)", dump, re.MULTILINE):
            found[process] = f"crashed ({crash[1]})"
    running = [note.process for note in compiles if note.state == RUNNING]
    for process in running:
        found.setdefault(
            process, "ended" if process == first else "ended, or is still running,"
        )
    # On Ctrl-C Python has printed the traceback itself.
    if signal and (signal != "SIGINT" or first in running):
        found[first] = f"was killed by {signal}"
    return {
        p: ProcessDeath(how, frames_in(stacks.get(p, ""))) for p, how in found.items()
    }


def frames_in(dump: str) -> list[str]:
    """From faulthandler's dump, those of the thread that got the signal, in a traceback's order."""
    threads = re.split(r"\n(?=\S)", dump)
    current = [text for text in threads if text.startswith(("Current thread", "Stack"))]
    lines = "".join(current[-1:] or threads).splitlines()
    return [line for line in reversed(lines) if line.startswith("  File ")]


def add_to_recording(file: Path, death: ProcessDeath) -> None:
    """Append the death, in place of any line that the process left half written."""
    with suppress(OSError), file.open("r+b") as stream:
        stream.seek(stream.read().rfind(b"\n") + 1)
        stream.write(json.dumps({"type": "death", **vars(death)}).encode() + b"\n")
        stream.truncate()
