"""Apply the patch to a release wheel."""

from __future__ import annotations

import copy
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wheel.wheelfile import WheelFile

from .fork import Files, fork_files, unified_diff
from .installed import Package
from .rewrite import PatchError

_PACKAGE = "torch_tensorrt/"


class Wheel(Package):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.names = set(archive.namelist())

    def read(self, path: str) -> str | None:
        return self.member(_PACKAGE + path)

    def files_with(self, word: str) -> list[str]:
        paths = (n.removeprefix(_PACKAGE) for n in self.names if n.endswith(".py"))
        return [path for path in paths if word in (self.read(path) or "")]

    def member(self, name: str) -> str | None:
        if name not in self.names:
            return None
        return self.archive.read(name).decode().replace("\r\n", "\n")

    def changes(self) -> Files:
        return {_PACKAGE + path: text for path, text in fork_files(self).items()}


@contextmanager
def opened(path: Path) -> Iterator[Wheel]:
    refusal = f"{path} is no Torch-TensorRT wheel"
    advice = "Get one with `pip download --no-deps torch-tensorrt-rtx`."
    try:
        with zipfile.ZipFile(path) as archive:
            wheel = Wheel(archive)
            named = re.fullmatch(r"torch_tensorrt\w*(-[^-]+){4,5}\.whl", path.name)
            if not named or wheel.read("__init__.py") is None or not _metadata(wheel):
                raise PatchError(f"{refusal}, or has been renamed. {advice}")
            yield wheel
    except (zipfile.BadZipFile, zlib.error, UnicodeError) as error:
        raise PatchError(f"{refusal}, or is damaged ({error}). {advice}") from None


def _metadata(wheel: Wheel) -> list[str]:
    return [n for n in wheel.names if re.fullmatch(r"[^/]+\.dist-info/METADATA", n)]


def diff(path: Path) -> str:
    with opened(path) as wheel:
        return unified_diff(wheel.changes(), wheel.member)


def patch(path: Path, folder: Path) -> Path:
    """Write the fork's wheel into `folder`, and return its path. Raises PatchError."""
    with opened(path) as wheel:
        changes = wheel.changes()
        metadata = _metadata(wheel)[0]
        old_stem = metadata.removesuffix(".dist-info/METADATA")
        project, _, version = old_stem.partition("-")
        version += ".debugtrt" if "+" in version else "+debugtrt"
        text = wheel.member(metadata) or ""
        changes[metadata] = re.sub(
            r"(?m)^Version: .*", f"Version: {version}", text, count=1
        )

        stem = f"{project}-{version}"
        output = folder / "-".join([stem, *path.name.split("-")[2:]])
        if output.exists():
            raise PatchError(
                f"{output} exists. Move it away, or choose another folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch, output.name)
            with WheelFile(partial, "w") as archive:
                _write(wheel, changes, old_stem, stem, archive)
            os.replace(partial, output)
    return output


def _write(
    wheel: Wheel, changes: Files, old_stem: str, stem: str, archive: WheelFile
) -> None:
    """`archive` adds its own RECORD when it is closed."""
    members = {member.filename: member for member in wheel.archive.infolist()}
    # New files take this one's date.
    like_source = members[f"{_PACKAGE}__init__.py"]
    # The metadata goes last, as the wheel format recommends.
    for name in sorted({*members, *changes}, key=lambda n: (n.startswith(old_stem), n)):
        text = changes.get(name, "")
        if text is None or name.endswith("/") or ".dist-info/RECORD" in name:
            continue
        data = text.encode() if name in changes else wheel.archive.read(name)
        new_name = stem + name[len(old_stem) :] if name.startswith(old_stem) else name
        member = copy.copy(members.get(name, like_source))
        member.filename = member.orig_filename = new_name
        archive.writestr(member, data)
