"""Read the files of a recording. They are data: nothing in them is run or unpickled."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path

from ..format.checking import MAX_DEPTH
from .decoder import Decoder
from .model import Compile, RecordingError
from .recording import Recording

MAX_FILE_BYTES = 1 << 30
MAX_LINE_BYTES = 256 << 20


def load(directory: str | os.PathLike[str]) -> Recording:
    """Open the recording in `directory`, or one compile's file.

    Raises:
        RecordingError: It is missing, empty, corrupt, or of a newer format.
    """
    path = Path(directory)
    try:
        if not path.exists():
            raise RecordingError(
                f"{path} does not exist. Make a recording with `debugtrt run -o DIR`."
            )
        files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
        # A process that was killed at once leaves an empty file. macOS adds ._ files.
        files = [f for f in files if f.stat().st_size and not f.name.startswith("._")]
    except OSError as error:
        raise RecordingError(f"Can't read {path}: {error.strerror}.") from None
    if not files:
        raise RecordingError(
            f"{path} holds no recorded compile. Give the folder that `debugtrt run -o` "
            "or `Recorder` wrote to."
        )
    compiles = sorted(map(read_compile, files), key=lambda compile_: compile_.started)
    for number, compile_ in enumerate(compiles):
        compile_.number = number
    return Recording(path, compiles)


def read_compile(file: Path) -> Compile:
    reader = None
    number = 0
    try:
        for number, line in enumerate(_lines(file), 1):  # noqa: B007
            try:
                record = json.loads(line)
            except ValueError:
                if line.isspace() or (reader and not line.endswith(b"\n")):
                    continue  # the writer died in the middle of its last line
                raise
            if reader is None:
                reader = Decoder(file, record)
            else:
                reader.add(record)
    except OSError as error:
        raise RecordingError(f"Can't read {file}: {error.strerror}.") from None
    except RecursionError:
        raise RecordingError(
            f"{file} is nested too deeply at line {number} (the limit is {MAX_DEPTH} "
            "levels). Record the compile again."
        ) from None
    except (ValueError, TypeError, LookupError, AttributeError):
        reader = None
    if reader is None:
        what = (
            "is corrupt" if number > 1 else "is cut short, or is no debugtrt recording,"
        )
        raise RecordingError(
            f"{file} {what} at line {number}. Record the compile again."
        )
    return reader.compile


def _lines(file: Path) -> Iterator[bytes]:
    too_large = RecordingError(
        f"{file} is too large: the limits are {MAX_FILE_BYTES >> 20} MiB a file and "
        f"{MAX_LINE_BYTES >> 20} MiB a line. Check that it is a recording."
    )
    if file.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    with file.open("rb") as stream:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise too_large
            yield line
