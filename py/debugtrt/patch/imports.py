"""Bring a patched file's imports into line with what it now uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

import isort


def update_imports(original: str, patched: str, needed: Mapping[str, str]) -> str:
    """Add `needed`, {name: module}, and drop the imports that only the original used.

    Other unused imports stay, since upstream has some for their side effects.
    """
    tree = ast.parse(patched)
    stale = _names_used(ast.parse(original)) - _names_used(tree)
    bound = {
        alias.asname or alias.name: f"{getattr(statement, 'module', '')}.{alias.name}"
        for statement in tree.body
        if isinstance(statement, (ast.Import, ast.ImportFrom))
        for alias in statement.names
    }
    add = [
        f"from {home} import {name}"
        for name, home in needed.items()
        if name not in bound
    ]
    remove = [bound[name].lstrip(".") for name in stale & bound.keys()]
    if not (add or remove):
        return patched
    # Some of upstream's files import `tensorrt` last, as if it were a package of their own.
    is_last = re.search(r"\n\nimport tensorrt as trt\n\n", original) is not None
    # The rest is as in upstream's pyproject.toml, whatever lies in the current folder.
    return isort.code(
        patched,
        profile="black",
        src_paths=(),
        known_first_party=["tensorrt"] if is_last else [],
        known_third_party=["torch_tensorrt"],
        add_imports=add,
        remove_imports=remove,
    )


def _names_used(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
