"""The compile options of the installed Torch-TensorRT, and the type of each.

They are read from its source, because importing it takes many seconds, and a wrong option
should be refused at once.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from ..patch.installed import installed
from .errors import LaunchError

_DECLARED_IN = (
    ("_compile.py", "compile"),
    ("dynamo/_tracer.py", "trace"),
    ("dynamo/_settings.py", "CompilationSettings"),
    ("dynamo/_compiler.py", "compile"),
)
_NOT_OPTIONS = {"module", "mod", "exported_program"}
_NOT_OPTIONS |= {"inputs", "arg_inputs", "kwarg_inputs"}
# Upstream picks these out of **kwargs, so they have no annotation.
_FLAGS = {"debug", "strict", "refit", "make_refittable", "truncate_long_and_double"}


@functools.cache
def option_types() -> dict[str, frozenset[str]]:
    """The words of each option's annotation: `Optional[int]` gives {"Optional", "int"}."""
    package = installed()
    if package is None:
        raise LaunchError(
            "Torch-TensorRT is not installed, so there are no compile options to set. "
            "Install debugtrt with the extra [rtx] or [tensorrt]."
        )
    types: dict[str, frozenset[str]] = {}
    for path, name in _DECLARED_IN:
        for definition in ast.parse(package.read(path) or "").body:
            if getattr(definition, "name", None) == name:
                for option, words in _declared(definition):
                    types[option] = words or types.get(option, words)
    types.setdefault("debug", frozenset({"bool"}))
    return {name: words for name, words in types.items() if name not in _NOT_OPTIONS}


def _declared(definition: ast.stmt) -> Iterator[tuple[str, frozenset[str]]]:
    if isinstance(definition, ast.ClassDef):
        for field in definition.body:
            if isinstance(field, ast.AnnAssign):
                yield ast.unparse(field.target), _words(field.annotation)
    elif isinstance(definition, ast.FunctionDef):
        for node in ast.walk(definition):
            if isinstance(node, ast.Constant) and node.value in _FLAGS:
                yield str(node.value), frozenset({"bool"})
        for argument in (*definition.args.args, *definition.args.kwonlyargs):
            yield argument.arg, _words(argument.annotation)


def _words(annotation: ast.expr | None) -> frozenset[str]:
    words = set()
    for node in ast.walk(annotation) if annotation else ():
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant) and node.value is None:
            words.add("Optional")
    return frozenset(words)
