"""Where a fork is installed, its modules take the place of `debugtrt.core`'s.

So there is one set of classes and one state, whichever name they are imported by. A module
belongs to one feature and later features don't change it, so this also holds for a fork
that has only some of the features.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

FORK_PACKAGE = "torch_tensorrt.dynamo.instrumentation"
FORK_FOLDER = "dynamo/instrumentation"  # under torch_tensorrt/
CORE = Path(__file__).parents[1] / "core"
# These hold plain data. Reading a recording needs them, and must not import torch.
_NEVER_REPLACED = (
    *("explanation", "layer_metadata", "naming", "partition_text", "partitions"),
    *("protocols", "source_lines", "text"),
)


def core_module(name: str) -> str:
    return (CORE / f"{name}.py").read_text(encoding="utf-8")


def missing_definitions(name: str, text: str) -> list[str]:
    """The public classes and functions of core's module `name` that `text` lacks."""
    try:
        theirs = set(_definitions(ast.parse(text)))
    except (SyntaxError, ValueError):
        theirs = set()
    ours = _definitions(ast.parse(core_module(name)))
    return [definition for definition in ours if definition not in theirs]


def _definitions(node: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[str]:
    for part in node.body:
        if isinstance(part, ast.ClassDef) and not part.name.startswith("_"):
            yield part.name
            yield from _definitions(part, f"{part.name}.")
        elif isinstance(part, ast.FunctionDef) and not part.name.startswith("_"):
            parameters = ", ".join(argument.arg for argument in part.args.args)
            yield f"{prefix}{part.name}({parameters})"


def _fork_folder() -> Path | None:
    spec = importlib.util.find_spec("torch_tensorrt")
    folder = Path(spec.origin).parent / FORK_FOLDER if spec and spec.origin else None
    return folder if folder and (folder / "__init__.py").exists() else None


class ForkModules:
    """A meta path finder, and the loader for what it finds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        if package != "debugtrt.core" or module in _NEVER_REPLACED:
            return None
        folder = _fork_folder()
        if folder is None or not (CORE / f"{module}.py").exists():
            return None
        file = folder / f"{module}.py"
        if file.exists() and not missing_definitions(module, file.read_text("utf-8")):
            return ModuleSpec(name, self, origin=f"{FORK_PACKAGE}.{module}")  # type: ignore[arg-type]
        if "torch_tensorrt" in sys.modules:
            return None
        # Our own module will import the fork's, so Torch-TensorRT has to come first here too.
        return ModuleSpec(name, self, origin=name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        # Importing Torch-TensorRT attaches debugtrt, which imports from core again. That
        # must be over before an empty module of this name is put into sys.modules.
        importlib.import_module(FORK_PACKAGE)
        spec.loader_state = importlib.import_module(str(spec.origin))

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state
