"""core's modules as they stand at an earlier commit of the series.

core/ holds each module once, in its final form. A commit gets that text without what later
features add to it: whatever uses a module that is still to come, and what `additions.py` lists.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .additions import ADDED, NEVER_IN_FORK, REWORDED, STAND_INS
from .source import last_line
from .table import FEATURES, Feature

CORE = Path(__file__).parents[1] / "core"
Span = tuple[int, int]  # in the text, in bytes


def module_as_of(name: str, features: Sequence[Feature]) -> str:
    """The fork's text of a core module, when `features` are all that it has."""
    text = (CORE / f"{name}.py").read_text(encoding="utf-8")
    later = [feature for feature in FEATURES if feature not in features]
    words = set(NEVER_IN_FORK.get(name, "").split())
    for feature in reversed(later):
        words.update(ADDED.get((feature.name, name), "").split())
        for new, old in REWORDED.get((feature.name, name), {}).items():
            assert new in text, f"{name}.py no longer has {new!r}"
            text = text.replace(new, old)
        if name == "__init__":
            text = re.sub(rf' +"{feature.name}": \d+,\n', "", text)
    absent = {module for feature in later for module in feature.modules}
    words.update(_imported_from(absent, ast.parse(text)))
    return _pruned(text, frozenset(words))


@functools.lru_cache(maxsize=256)  # most modules are the same in most commits
def _pruned(text: str, words: frozenset[str]) -> str:
    text = _without_unused_imports(_Pruner(text, words).result())
    return re.sub(
        r"((?:    from .*\n)*)    from \.protocols import (.*)\n", _real_classes, text
    )


def _imported_from(modules: set[str], tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield from (
                a.name for a in node.names if (node.module or a.name) in modules
            )


def _real_classes(found: re.Match[str]) -> str:
    homes = sorted((STAND_INS[name], name) for name in found[2].split(", "))
    real = "".join(f"    from {home} import {name}\n" for home, name in homes)
    return f"{real}\n{found[1]}" if found[1] else real  # isort puts relative ones last


class _Pruner:
    """Takes out the definitions, statements and keyword arguments that have one of `words`.

    A statement takes its comments with it, and a block that is left empty goes too.
    """

    def __init__(self, text: str, words: frozenset[str]) -> None:
        self._text = text
        self._words = self._attributes = words
        self._lines = text.encode().splitlines(keepends=True)
        self._starts = [0]
        for line in self._lines:
            self._starts.append(self._starts[-1] + len(line))
        self._spans: list[Span] = []

    def result(self) -> str:
        body = ast.parse(self._text).body
        # `data.decode()` is no use of the module's own function `decode`.
        self._attributes -= {getattr(statement, "name", "") for statement in body}
        self._prune(body)
        gone = {at for start, end in self._spans for at in range(start, end)}
        return bytes(
            b for at, b in enumerate(self._text.encode()) if at not in gone
        ).decode()

    def _prune(self, statements: list[ast.stmt]) -> bool:
        """Returns whether nothing is left of them."""
        removed = [s for s in statements if self._goes(s)]
        for statement in removed:
            decorators = getattr(statement, "decorator_list", ())
            first = min(node.lineno for node in (statement, *decorators)) - 1
            while self._lines[first - 1].lstrip().startswith(b"#"):
                first -= 1
            self._spans.append(
                (self._starts[first], self._starts[last_line(statement)])
            )
        return len(removed) == len(statements)

    def _goes(self, statement: ast.stmt) -> bool:
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            return statement.name in self._words or self._prune(statement.body)
        if isinstance(statement, ast.ImportFrom):  # tidied afterwards, name by name
            return all(alias.name in self._words for alias in statement.names)
        if self._mentions(statement):
            return True
        for handler in getattr(statement, "handlers", ()):
            self._prune(handler.body)
        for block in ("orelse", "finalbody"):
            self._prune(getattr(statement, block, []))
        return hasattr(statement, "body") and self._prune(statement.body)

    def _mentions(self, node: ast.AST) -> bool:
        """Whether a statement's own text does, its blocks and keyword arguments apart."""
        if isinstance(node, ast.Attribute) and node.attr in self._attributes:
            return True
        if _name_or_string(node) in self._words:
            return True
        dropped = self._drop_keywords(node) if isinstance(node, ast.Call) else []
        return any(
            self._mentions(child)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, (ast.stmt, ast.ExceptHandler))
            and child not in dropped
        )

    def _drop_keywords(self, call: ast.Call) -> list[ast.keyword]:
        dropped = [keyword for keyword in call.keywords if keyword.arg in self._words]
        previous = self._end(call.func) + 1
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        for argument in arguments:
            if argument in dropped:
                self._spans.append((previous, self._end(argument)))
            previous = self._end(argument)
        if dropped and self._text.encode()[previous : previous + 1] == b",":
            self._spans.append((previous, previous + 1))  # lets black join the lines
        return dropped

    def _end(self, node: ast.expr | ast.keyword) -> int:
        assert node.end_lineno is not None and node.end_col_offset is not None
        return self._starts[node.end_lineno - 1] + node.end_col_offset


def _name_or_string(node: ast.AST) -> str:
    word = getattr(node, "id", None) or getattr(node, "value", None)
    return word if isinstance(word, str) else ""


def _without_unused_imports(text: str) -> str:
    """Twice over, because dropping a whole `if TYPE_CHECKING:` leaves that name unused."""
    for _ in range(2):
        tree = ast.parse(text)
        used = {"annotations", *map(_name_or_string, ast.walk(tree))}
        lines = text.splitlines(keepends=True)
        for node in ast.walk(tree):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                kept = [
                    alias
                    for alias in node.names
                    if (alias.asname or alias.name).split(".")[0] in used
                ]
                if len(kept) < len(node.names):
                    node.names = kept
                    new = (
                        f"{' ' * node.col_offset}{ast.unparse(node)}\n" if kept else ""
                    )
                    count = last_line(node) - node.lineno
                    lines[node.lineno - 1 : last_line(node)] = [new, *[""] * count]
        text = re.sub(r"(?m)^if TYPE_CHECKING:\n(?!\n* )", "", "".join(lines))
    return text
