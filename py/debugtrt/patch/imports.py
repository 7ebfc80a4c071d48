"""Bring a patched file's imports into line with what it now uses, where isort would."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Mapping

from .source import last_line

Import = ast.Import | ast.ImportFrom


def update_imports(original: str, patched: str, needed: Mapping[str, str]) -> str:
    """Add `needed`, {name: module}, and drop the imports that only the original used."""
    tree = ast.parse(patched)
    stale = _names_used(ast.parse(original)) - _names_used(tree)
    imports = [s for s in tree.body if isinstance(s, (ast.Import, ast.ImportFrom))]
    bound = {alias.asname or alias.name for found in imports for alias in found.names}
    missing: defaultdict[str, list[str]] = defaultdict(list)
    for name, module in needed.items():
        if name not in bound:
            missing[module].append(name)

    lines = [f"{line}\n" for line in patched.split("\n")]
    for statement in imports:
        names = [a for a in statement.names if (a.asname or a.name) not in stale]
        source = _module_of(statement)
        more = missing.pop(source, []) if isinstance(statement, ast.ImportFrom) else []
        if more or len(names) < len(statement.names):
            first, last = statement.lineno - 1, last_line(statement)
            texts = [*map(ast.unparse, names), *more]
            lines[first:last] = [""] * (last - first)
            lines[first] = (
                _from_import(source, texts, last - first > 1) if texts else ""
            )

    for module, added in sorted(missing.items(), key=lambda item: item[0].lower()):
        earlier = [
            statement
            for statement in imports
            if _module_of(statement).startswith("torch")
            and (
                (isinstance(statement, ast.Import) and "." not in _module_of(statement))
                or _module_of(statement).lower() < module.lower()
            )
        ]
        place = last_line((earlier or imports)[-1]) - 1
        lines[place] += _from_import(module, added, False)
    return "".join(lines)[:-1]


def _module_of(statement: Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _names_used(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _from_import(module: str, names: list[str], one_a_line: bool) -> str:
    def constants_then_classes(name: str) -> tuple[bool, bool, str]:
        return not name.isupper(), not name[0].isupper(), name.lower()

    listed = ", ".join(sorted(names, key=constants_then_classes))
    # The formatter does the wrapping, and a trailing comma keeps it one name a line.
    return f"from {module} import {f'({listed},)' if one_a_line else listed}\n"
