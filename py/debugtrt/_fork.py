"""Where the fork is installed, its modules take the place of `debugtrt.core`'s.

So there is one set of classes and one state, whichever name they are imported by.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

FORK_PACKAGE = "torch_tensorrt.dynamo.instrumentation"
FORK_FOLDER = "dynamo/instrumentation"  # under torch_tensorrt/
# Plain data. Reading a recording needs these, and must not import torch.
_OWN = (
    "explanation",
    "layer_metadata",
    "naming",
    "node_versions",
    "report",
    "report_text",
)


def fork_has(module: str = "__init__") -> bool:
    spec = importlib.util.find_spec("torch_tensorrt")
    root = Path(spec.origin).parent if spec and spec.origin else None
    return root is not None and (root / FORK_FOLDER / f"{module}.py").exists()


class ForkModules:
    """A meta path finder, and the loader for what it finds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        if package != "debugtrt.core" or module in _OWN or not fork_has(module):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        last = module.__name__.rpartition(".")[2]
        sys.modules[module.__name__] = importlib.import_module(f"{FORK_PACKAGE}.{last}")
