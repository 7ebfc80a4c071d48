"""Run code around the first import of a module, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AroundImport:
    """A meta path finder that executes module `name` inside the context `around()`."""

    def __init__(
        self, name: str, around: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._name = name
        self._around = around
        self._searching = False

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec

        # The loader stays the real one, so that resources and source look-ups work.
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            with self._around():
                execute(module)

        loader.exec_module = exec_module
        return spec
