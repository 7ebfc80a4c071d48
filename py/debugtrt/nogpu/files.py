"""Leave a file as it was when debugtrt refuses what the program is saving into it.

A file is emptied when it is opened, which is before anyone sees what is to go into it.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import pickle
import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from typing import IO, Any

import torch

# The binary files that the program has opened for writing: what each held before.
_backups: weakref.WeakKeyDictionary[IO[bytes], IO[bytes]] = weakref.WeakKeyDictionary()


class _LateArchive(ExitStack):
    """The archive that `torch.save` writes. It is opened once the pickling is over."""

    def __init__(self, opener: Any) -> None:
        super().__init__()
        self._opener, self._archive = opener, None

    def __getattr__(self, name: str) -> Any:
        if self._archive is None:
            self._archive = self.enter_context(self._opener())
        return getattr(self._archive, name)


def open_archives_late() -> None:
    """Then `torch.save` leaves its file alone if what it is given can't be pickled."""
    open_archive = torch.serialization._open_zipfile_writer
    vars(torch.serialization)["_open_zipfile_writer"] = lambda target: _LateArchive(
        functools.partial(open_archive, target)
    )


@functools.cache
def keep_overwritten_files() -> None:
    """Call this once something exists that must not be saved. Until then nothing is copied."""
    usual = io.open

    @functools.wraps(usual)
    def open_after_backup(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        backup = None
        if (
            {"w", "b"} <= set(mode)
            and not isinstance(file, int)
            and os.path.isfile(file)
        ):
            with suppress(OSError), usual(file, "rb") as old:
                draft = tempfile.TemporaryFile()  # noqa: SIM115  (it lasts as the stream does)
                shutil.copyfileobj(old, draft)
                backup = draft
        stream = usual(file, mode, *args, **kwargs)
        if backup is not None:
            _backups[stream] = backup
            weakref.finalize(stream, backup.close)
        return stream

    builtins.open = io.open = open_after_backup


def _restore(stream: Any) -> None:
    """Put back what the file held before the program opened it, if it held anything."""
    backup = _backups.pop(stream, None)
    if backup is not None and not stream.closed:
        stream.seek(0)
        stream.truncate()
        backup.seek(0)
        shutil.copyfileobj(backup, stream)
        stream.flush()


def restore_open_files() -> None:
    """A refusal does not know its file, which is empty so far or holds part of a pickle."""
    for stream in list(_backups):
        if not stream.closed:
            stream.flush()
            with open(stream.name, "rb") as written:
                if written.read(1) in (b"", pickle.PROTO):
                    _restore(stream)
