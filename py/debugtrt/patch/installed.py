"""A copy of Torch-TensorRT, looked at without importing it."""

from __future__ import annotations

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from .fork_modules import FORK_FOLDER, versions_in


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

    def interface_versions(self) -> dict[str, int] | None:
        """The features that are built in; None if it is a fork that does not say."""
        text = self.read(f"{FORK_FOLDER}/__init__.py")
        return {} if text is None else versions_in(text)


@dataclass(frozen=True)
class Folder(Package):
    root: Path

    def read(self, path: str) -> str | None:
        try:
            return (self.root / path).read_text(encoding="utf-8")
        except (FileNotFoundError, NotADirectoryError):
            return None


def installed() -> Package | None:
    spec = importlib.util.find_spec("torch_tensorrt")
    return Folder(Path(spec.origin).parent) if spec and spec.origin else None
