"""Read the files of a recording. They are data: nothing in them is run or unpickled."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path

from ..format.announce import tell
from ..format.checking import MAX_DEPTH
from ..format.collector import without_gc
from ..format.file_names import is_ours
from ..format.findings import NOTE, WARNING
from ..format.lists import at_most
from .archives import (
    DAMAGED,
    CompileFile,
    compile_files,
    on_disk,
    unreadable,
)
from .decoder import CompileDecoder, LogDecoder
from .model import Compile, RecordingError, RunLog
from .recording import Recording

_WARNINGS_SHOWN = 5


def load(directory: str | os.PathLike[str]) -> Recording:
    """Open the recording in a folder, a `.zip` or a `.tar.gz`, or one compile's file.

    A file that can't be read is left out, with a warning on standard error.

    Raises:
        RecordingError: It is missing, or has no file that can be read.
    """
    path = Path(directory)
    if not os.path.lexists(path):
        raise RecordingError(
            f"{path} does not exist. Make a recording with `debugtrt run -o DIR`."
        )
    recording, problems = read_recording(path)
    if not recording.compiles and not recording.logs:
        raise RecordingError(
            problems[0]
            if problems
            else f"{path} holds no recorded compile. Give the folder that "
            "`debugtrt run -o` or `Recorder` wrote to."
        )
    for problem in at_most(problems, _WARNINGS_SHOWN):
        tell(f"debugtrt: left out: {problem}")
    return recording


@without_gc()
def read_recording(path: Path) -> tuple[Recording, list[str]]:
    """What can be read, and what is wrong with each of the other files."""
    read: list[Compile | RunLog] = []
    problems, lost = [], []
    try:
        for file in compile_files(path):
            # Stays None for an empty file, as left by a process that was killed at once.
            found = None
            try:
                found = _read(file)
            except RecordingError as error:
                problems.append(str(error))
            if found is not None:
                read.append(found)
            is_lost = found is None and is_ours(file.path.name)
            if is_lost or (isinstance(found, RunLog) and found.is_cut_short):
                lost.append(file.path.name)
    except RecordingError as error:
        problems.append(str(error))
        lost.append(path.name)
    read.sort(key=lambda found: (found.started, found.file.name))
    compiles = [found for found in read if isinstance(found, Compile)]
    for number, compile_ in enumerate(compiles):
        compile_.number = number
    logs = [found for found in read if isinstance(found, RunLog)]
    _hand_over_findings(logs, compiles)
    return Recording(path, compiles, logs, lost), problems


def _hand_over_findings(logs: list[RunLog], compiles: list[Compile]) -> None:
    """Move the findings about a model's calls from the logs to the last stage of its compile."""
    ends = {c.file.name: c.stages[-1].findings for c in compiles if c.stages}
    for log in logs:
        summaries = {}  # each summary replaces the earlier one of its kind
        for name, found in log.of_compiles:
            if found.kind in ("calls", "quantization"):
                summaries[name, found.kind] = found
            else:
                ends.get(name, log.findings).append(found)
        for (name, _), found in summaries.items():
            ends.get(name, log.findings).append(found)
        log.of_compiles.clear()
    for compile_ in compiles:
        _prefer_calls(compile_)


def _prefer_calls(compile_: Compile) -> None:
    """Let quantization findings from real calls supersede the findings from the example input."""
    of_calls = [
        found for found in compile_.findings if found.facts.get("seen") == "calls"
    ]
    is_still_open = not any(found.is_fault for found in of_calls)
    for stage in compile_.stages if of_calls else ():
        stage.findings[:] = [
            replace(found, level=WARNING, message=f"{found} The calls were not ruined.")
            if found.facts.get("seen") == "example"
            else found
            for found in stage.findings
            if found.facts.get("seen") != "example"
            or (is_still_open and found.level != NOTE)
        ]


def read_compile(file: Path) -> Compile:
    compile_ = _read(on_disk(file))
    if not isinstance(compile_, Compile):
        raise RecordingError(f"{file} is empty. Record the compile again.")
    return compile_


def _read(file: CompileFile) -> Compile | RunLog | None:
    decoder: CompileDecoder | LogDecoder | None = None
    number = 0
    try:
        for number, line in enumerate(file.lines(), 1):  # noqa: B007
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except ValueError:
                if decoder is None or line.endswith(b"\n"):
                    raise
                # The writer died in its last line. Only a log needs the mark, since a compile
                # with no end already counts as unfinished.
                if isinstance(decoder, LogDecoder):
                    decoder.result = replace(decoder.result, is_cut_short=True)
                break
            if decoder is None:
                kind = CompileDecoder if record["type"] == "compile" else LogDecoder
                decoder = kind(file.path, record)
            else:
                decoder.add(record)
    except RecursionError:
        raise RecordingError(
            f"{file.path} is nested too deeply at line {number} (the limit is "
            f"{MAX_DEPTH} levels). Record the compile again."
        ) from None
    except (*DAMAGED, MemoryError) as error:
        raise unreadable(file.path, error) from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise RecordingError(
            f"{file.path} is corrupt at line {number}. Record the compile again."
            if decoder
            else f"{file.path} is cut short, or is no debugtrt recording. Move it away."
        ) from None
    return decoder.result if decoder else None
