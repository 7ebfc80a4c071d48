"""One file of a recording: JSON lines, each handed to the system as soon as it exists."""

from __future__ import annotations

import errno
import json
import os
import tempfile
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from ..format.file_names import new_name
from ..format.records import (
    MAX_FILE_BYTES,
    MAX_LINE_BYTES,
    MAX_LINES,
    MAX_WEIGHT,
    weight_of,
)

_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=str)


def writable_folder(directory: str | os.PathLike[str]) -> Path:
    """Create `directory` if need be. Raises OSError, with advice, if it can't be written."""
    folder = Path(directory).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        message = f"Can't write to {folder}: {reason}. Choose another folder."
        raise type(error)(message) from None
    return folder


class Journal:
    def __init__(self, folder: Path, run: str, kind: str = "compile") -> None:
        now = datetime.now(timezone.utc)
        self.started = now.isoformat()
        self.path = folder / new_name(kind, run, now)
        self._size = self._lines = self._weight = 0
        folder.mkdir(parents=True, exist_ok=True)  # the program may have removed it
        # Unbuffered, so that nothing is lost when the process dies.
        self._file = self.path.open("xb", buffering=0)

    def write(self, record: dict[str, Any]) -> None:
        line = _ENCODER.encode(record).encode("ascii") + b"\n"
        is_full = self._lines == MAX_LINES or self._size + len(line) > MAX_FILE_BYTES
        weight = self._weight + weight_of(line)
        if is_full or weight > MAX_WEIGHT or len(line) > MAX_LINE_BYTES:
            raise OSError(errno.EFBIG, "the file would be too large to read")
        if self._file.closed:
            # Don't use mode "a": if the file is gone, that would make a new one with no header.
            self._file = self.path.open("r+b", buffering=0)
            self._file.seek(self._size)
        try:
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            self._file.truncate(self._size)  # a full disk took only a part
            self.close()
            raise
        self._size += len(line)
        self._lines += 1
        self._weight = weight

    def close(self) -> None:
        """A later `write` opens the file again."""
        self._file.close()

    def __del__(self) -> None:
        """Close the file, since a pass manager called outside a compile sends no final event."""
        if hasattr(self, "_file"):
            self.close()
