"""A copy of Torch-TensorRT, looked at without importing it."""

from __future__ import annotations

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from .fork_modules import FORK_FOLDER


class Package:
    """The `torch_tensorrt` package, wherever it is kept."""

    def read(self, path: str) -> str | None:
        """A file's text, by its path in the package; None if there is no such file."""
        raise NotImplementedError

    @property
    def version(self) -> str:
        found = re.search(r'__version__ = "(.*?)"', self.read("_version.py") or "")
        return found[1] if found else "of unknown version"

    @property
    def is_fork(self) -> bool:
        return self.read(f"{FORK_FOLDER}/__init__.py") is not None

    def fork_module(self, name: str) -> str | None:
        """The text of one of core's modules, if it is built in."""
        return self.read(f"{FORK_FOLDER}/{name}.py")

    def files_with(self, word: str) -> list[str]:
        """The paths of the Python files that mention `word`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Folder(Package):
    root: Path

    def read(self, path: str) -> str | None:
        try:
            return (self.root / path).read_text(encoding="utf-8")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def files_with(self, word: str) -> list[str]:
        paths = (p.relative_to(self.root).as_posix() for p in self.root.rglob("*.py"))
        return [path for path in paths if word in (self.read(path) or "")]


def installed() -> Package | None:
    spec = importlib.util.find_spec("torch_tensorrt")
    return Folder(Path(spec.origin).parent) if spec and spec.origin else None
