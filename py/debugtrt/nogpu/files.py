"""Leave a file as it was when debugtrt refuses what the program is saving into it.

Opening a file for writing empties it, before debugtrt can see what is going into it.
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
from contextlib import ExitStack, nullcontext, suppress
from typing import IO, Any

import torch

from ..format.announce import announce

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
    """Make `torch.save` open its file late, so that a failure to pickle leaves the file alone."""
    open_archive = torch.serialization._open_zipfile_writer
    vars(torch.serialization)["_open_zipfile_writer"] = lambda target: _LateArchive(
        functools.partial(open_archive, target)
    )


@functools.cache
def keep_overwritten_files(refused: bytes) -> None:
    """Back up each binary file that the program overwrites from now on.

    Call this once something exists that must not be saved.

    A program can get the bytes that start with `refused`, and write them out itself. That can only
    be seen afterwards, so such a file is restored once the program releases it.
    """
    usual = io.open

    @functools.wraps(usual)
    def open_after_backup(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if not {"w", "b"} <= set(mode) or isinstance(file, int):
            return usual(file, mode, *args, **kwargs)
        path, backup = os.path.abspath(file), None
        if os.path.isfile(path):
            with suppress(OSError), usual(path, "rb") as old:
                draft = tempfile.TemporaryFile()  # noqa: SIM115  (it lasts as the stream does)
                shutil.copyfileobj(old, draft)
                backup = draft
        stream = usual(file, mode, *args, **kwargs)
        if backup is not None:
            _backups[stream] = backup
        weakref.finalize(stream, undo_if_refused, path, backup)
        return stream

    def undo_if_refused(path: str, backup: IO[bytes] | None) -> None:
        with suppress(OSError), backup or nullcontext():
            if os.path.isfile(path) and _start_of(path, len(refused)) == refused:
                announce(f"debugtrt: {path} is left as it was. {refused.decode()}")
                if backup is None:
                    os.remove(path)
                else:
                    with usual(os.open(path, os.O_WRONLY), "wb") as stream:
                        _restore(stream, backup)

    builtins.open = io.open = open_after_backup


def restore_open_files() -> None:
    """After a refusal, restore each open file that is empty or holds part of a pickle.

    The code that refuses does not know which file was being written.
    """
    for stream, backup in list(_backups.items()):
        if not stream.closed:
            stream.flush()
            if _start_of(stream.name, 1) in (b"", pickle.PROTO):
                _restore(stream, _backups.pop(stream, backup))


def _start_of(path: str, size: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(size)


def _restore(stream: IO[bytes], backup: IO[bytes]) -> None:
    stream.seek(0)
    stream.truncate()
    backup.seek(0)
    shutil.copyfileobj(backup, stream)
    stream.flush()
