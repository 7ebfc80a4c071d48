"""Read the files of a recording. They are data: nothing in them is run or unpickled."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

from .._announce import announce
from ..format.checking import MAX_DEPTH
from ..format.records import MAX_FILE_BYTES, MAX_LINE_BYTES
from .archives import (
    DAMAGED,
    CompileFile,
    compile_files,
    on_disk,
    too_large,
    unreadable,
)
from .decoder import Decoder
from .model import Compile, RecordingError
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
    compiles, problems = _read_all(path)
    if not compiles:
        raise RecordingError(
            problems[0]
            if problems
            else f"{path} holds no recorded compile. Give the folder that "
            "`debugtrt run -o` or `Recorder` wrote to."
        )
    for problem in problems[:_WARNINGS_SHOWN]:
        # Anyone can name a file, and the name must not steer the terminal.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in problem)
        announce(f"debugtrt: left out: {text}")
    if problems[_WARNINGS_SHOWN:]:
        announce(f"debugtrt: left out {len(problems) - _WARNINGS_SHOWN} more file(s).")
    compiles.sort(key=lambda compile_: (compile_.started, compile_.file.name))
    for number, compile_ in enumerate(compiles):
        compile_.number = number
    return Recording(path, compiles)


def _read_all(path: Path) -> tuple[list[Compile], list[str]]:
    compiles, problems = [], []
    try:
        for file in compile_files(path):
            try:
                # A process that was killed at once leaves an empty file.
                if (compile_ := _read(file)) is not None:
                    compiles.append(compile_)
            except RecordingError as error:
                problems.append(str(error))
    except RecordingError as error:
        problems.append(str(error))
    return compiles, problems


def read_compile(file: Path) -> Compile:
    compile_ = _read(on_disk(file))
    if compile_ is None:
        raise RecordingError(f"{file} is empty. Record the compile again.")
    return compile_


def _read(file: CompileFile) -> Compile | None:
    decoder = None
    number = 0
    try:
        for number, line in enumerate(_lines(file), 1):  # noqa: B007
            try:
                record = json.loads(line)
            except ValueError:
                if line.isspace() or (decoder and not line.endswith(b"\n")):
                    continue  # the writer died in the middle of its last line
                raise
            if decoder is None:
                decoder = Decoder(file.path, record)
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
    return decoder.compile if decoder else None


def _lines(file: CompileFile) -> Iterator[bytes]:
    total = 0
    with file.open() as stream:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            total += len(line)
            if total > MAX_FILE_BYTES:
                raise too_large(file.path)
            if len(line) > MAX_LINE_BYTES:
                raise RecordingError(
                    f"{file.path} is too large: the limit is {MAX_LINE_BYTES >> 20} MiB "
                    "a line. Check that it is a recording."
                )
            yield line
