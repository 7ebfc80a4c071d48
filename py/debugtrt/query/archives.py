"""A recording's files in a folder, a `.zip` or a `.tar.gz`. Nothing is extracted to disk."""

from __future__ import annotations

import functools
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ..format.records import (
    MAX_FILE_BYTES,
    MAX_LINE_BYTES,
    MAX_LINES,
    MAX_WEIGHT,
    weight_of,
)
from .model import RecordingError

_SUFFIXES = (".jsonl", ".ndjson")  # format 3 kept its logs in .ndjson files
_MAX_MEMBERS = 20_000
# What the standard library raises for an archive that is damaged, encrypted or exotic.
DAMAGED = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, OSError),
)


@dataclass
class Allowance:
    """How much may still be read. Each file on disk gets one; an archive's files share one."""

    lines: int = MAX_LINES
    weight: int = MAX_WEIGHT


class CompileFile(NamedTuple):
    """A file of a recording. In an archive, it is readable only until the next file is taken."""

    path: Path
    open: Callable[[], IO[bytes]]
    allowance: Allowance

    def lines(self) -> Iterator[bytes]:
        """Raises RecordingError for a file that is too large, before any of it is parsed."""
        with self.open() as stream:
            pieces = iter(functools.partial(stream.read, 1 << 20), b"")
            whole = io.BytesIO()
            for piece in pieces:
                whole.write(piece)
                self.allowance.lines -= piece.count(b"\n")
                self.allowance.weight -= weight_of(piece)
                left = self.allowance.lines, self.allowance.weight
                if min(left) < 0 or whole.tell() > MAX_FILE_BYTES:
                    raise too_large(self.path)
        whole.seek(0)
        if max(map(len, whole), default=0) > MAX_LINE_BYTES:
            raise RecordingError(
                f"{self.path} is too large: the limit is {MAX_LINE_BYTES >> 20} MiB "
                "a line. Check that it is a recording."
            )
        whole.seek(0)
        return whole


def on_disk(path: Path) -> CompileFile:
    def open_file() -> IO[bytes]:
        # stat() reports a dangling link. Opening a pipe would wait for a writer.
        if path.stat().st_size > MAX_FILE_BYTES:
            raise too_large(path)
        if not path.is_file():
            raise RecordingError(f"{path} is not a file.")
        return path.open("rb")

    return CompileFile(path, open_file, Allowance())


def too_large(path: Path) -> RecordingError:
    return RecordingError(
        f"{path} is too large: the limit is {MAX_FILE_BYTES >> 20} MiB, {MAX_LINES:,} lines "
        f"and {MAX_WEIGHT:,} values for a file, and for an archive once unpacked. "
        "Check that it is a recording."
    )


def compile_files(path: Path) -> Iterator[CompileFile]:
    """Yield the files at `path`. If it is damaged, raise RecordingError on reaching the damage."""
    try:
        if path.is_dir():
            names = sorted(file.name for file in path.iterdir())
            yield from (on_disk(path / name) for name in names if _is_recorded(name))
        elif path.suffix in _SUFFIXES or not path.is_file():
            yield on_disk(path)
        elif path.suffix == ".zip" or zipfile.is_zipfile(path):
            yield from _in_zip(path)
        elif path.suffix in (".tar", ".gz", ".tgz") or tarfile.is_tarfile(path):
            yield from _in_tar(path)
        else:
            yield on_disk(path)
    except (*DAMAGED, ValueError, MemoryError) as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: BaseException) -> RecordingError:
    if isinstance(error, MemoryError):
        return RecordingError(
            f"There is not enough memory to read {path}. Check that it is a recording."
        )
    if isinstance(error, OSError) and error.strerror:
        return RecordingError(f"Can't read {path}: {error.strerror}.")
    reason = str(error).partition("\n")[0].rstrip(".:")
    return RecordingError(f"Can't unpack {path}: {reason}. Make the archive again.")


def _is_recorded(name: str) -> bool:
    """Whether to read this file. The `._` files that macOS adds to archives are skipped."""
    return name.endswith(_SUFFIXES) and not PurePosixPath(name).name.startswith("._")


def _in_zip(path: Path) -> Iterator[CompileFile]:
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if _is_recorded(m.filename)]
        # The stated sizes can be trusted, since zipfile never reads a member past its size.
        if (
            sum(member.file_size for member in members) > MAX_FILE_BYTES
            or members[_MAX_MEMBERS:]
        ):
            raise too_large(path)
        allowance = Allowance()
        for member in members:
            opener = functools.partial(archive.open, member)
            yield CompileFile(path / member.filename.lstrip("/"), opener, allowance)


def _in_tar(path: Path) -> Iterator[CompileFile]:
    with tarfile.open(path) as archive:
        total, allowance = 0, Allowance()
        for count, member in enumerate(archive):
            # Skipped members count too, since they are unpacked to get past them.
            total += member.size
            if total > MAX_FILE_BYTES or count > _MAX_MEMBERS:
                raise too_large(path)
            if member.isfile() and _is_recorded(member.name):
                opener = functools.partial(tarfile.ExFileObject, archive, member)
                yield CompileFile(path / member.name.lstrip("/"), opener, allowance)
