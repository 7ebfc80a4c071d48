"""The installed Torch-TensorRT, looked at without importing it."""

from __future__ import annotations

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from .table import FORK_PACKAGE

FORK_FOLDER = FORK_PACKAGE.removeprefix("torch_tensorrt.").replace(".", "/")


@dataclass(frozen=True)
class Package:
    """A `torch_tensorrt` folder."""

    root: Path

    def read(self, path: str) -> str | None:
        try:
            return (self.root / path).read_text(encoding="utf-8")
        except (FileNotFoundError, NotADirectoryError):
            return None

    @property
    def version(self) -> str:
        found = re.search(r'__version__ = "(.*?)"', self.read("_version.py") or "")
        return found[1] if found else "of unknown version"

    @property
    def is_fork(self) -> bool:
        return (self.root / FORK_FOLDER / "__init__.py").exists()


def installed() -> Package | None:
    spec = importlib.util.find_spec("torch_tensorrt")
    return Package(Path(spec.origin).parent) if spec and spec.origin else None
