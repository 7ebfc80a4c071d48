"""Where the whole fork is installed, its modules take the place of `debugtrt.core`'s.

So there is one set of classes and one state, whichever name they are imported by. Where only
some features are built in, it is the other way round: see `patch/live.py`.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ..core import INTERFACE_VERSIONS

FORK_PACKAGE = "torch_tensorrt.dynamo.instrumentation"
FORK_FOLDER = "dynamo/instrumentation"  # under torch_tensorrt/
# Plain data. Reading a recording needs these, and must not import torch.
_OWN = (
    "explanation",
    "layer_metadata",
    "naming",
    "node_versions",
    "source_lines",
    "partition_text",
    "partitions",
    "source_lines",
    "text",
)


def versions_in(init_text: str) -> dict[str, int] | None:
    """INTERFACE_VERSIONS, read from the text of a fork's `__init__.py`."""
    found = re.search(r"^INTERFACE_VERSIONS = (\{.*?\})", init_text, re.M | re.S)
    try:
        return dict(ast.literal_eval(found[1])) if found else None
    except (SyntaxError, ValueError, TypeError):
        return None


def _whole_fork_has(module: str) -> bool:
    spec = importlib.util.find_spec("torch_tensorrt")
    if spec is None or spec.origin is None:
        return False
    folder = Path(spec.origin).parent / FORK_FOLDER
    if not (folder / f"{module}.py").exists():
        return False
    return (
        versions_in((folder / "__init__.py").read_text("utf-8")) == INTERFACE_VERSIONS
    )


class ForkModules:
    """A meta path finder, and the loader for what it finds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        if package != "debugtrt.core" or module in _OWN or not _whole_fork_has(module):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        # Importing Torch-TensorRT attaches debugtrt, which imports from core again. That
        # must be over before an empty module of this name is put into sys.modules.
        importlib.import_module(FORK_PACKAGE)

    def exec_module(self, module: ModuleType) -> None:
        last = module.__name__.rpartition(".")[2]
        sys.modules[module.__name__] = importlib.import_module(f"{FORK_PACKAGE}.{last}")
