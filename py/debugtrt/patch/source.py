"""One source file under edit: find things in its syntax tree, collect changes, render.

Every change is given in the coordinates of the original text, so the file is parsed
once however many edits it gets, and each rendered line knows where it came from.
"""

from __future__ import annotations

import ast
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

INDENT = "    "
Definition = ast.FunctionDef | ast.ClassDef | ast.Module
S = TypeVar("S", bound=ast.stmt)


class NoFit(Exception):
    """What an edit looks for is not in the source."""


class Line(NamedTuple):
    text: str
    origin: int  # the original line that this is, or was inserted at
    shift: int | None  # columns that it moved right; None if it is new or rewritten


def last_line(node: ast.stmt | ast.expr) -> int:
    assert node.end_lineno is not None
    return node.end_lineno


def dotted(node: ast.expr) -> str:
    """`a.b.c` for a name or an attribute, with "?" for any other part."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call) and dotted(node.func) == "super":
        return "super()"
    return node.id if isinstance(node, ast.Name) else "?"


@dataclass
class Body:
    """The statements and calls of a definition."""

    node: Definition
    parents: dict[ast.stmt, ast.AST] = field(default_factory=dict)
    calls: list[tuple[str, ast.Call, ast.stmt]] = field(default_factory=list)
    # The names, attributes and strings in each statement, those nested in it apart.
    words: dict[ast.stmt, set[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._add(self.node.body, self.node)

    def _add(self, statements: list[ast.stmt], parent: ast.AST) -> None:
        for statement in statements:
            self.parents[statement] = parent
            words = self.words[statement] = set()
            blocks = []
            parts: list[Any] = [statement]
            for part in parts:  # not ast.walk, which would make attaching much slower
                kind = type(part)
                if kind is ast.Name:
                    words.add(part.id)
                elif kind is ast.Constant:
                    words.add(part.value)
                elif kind is list:
                    inside = part and isinstance(part[0], ast.stmt)
                    blocks.append(part) if inside else parts.extend(part)
                elif kind is ast.Attribute:
                    words.add(part.attr)
                    parts.append(part.value)
                elif isinstance(part, ast.AST) and kind is not ast.arguments:
                    if isinstance(part, ast.Call):
                        self.calls.append((dotted(part.func), part, statement))
                    parts += [getattr(part, name) for name in part._fields]
            for block in blocks:
                self._add(block, statement)

    def all(self, kind: type[S]) -> list[S]:
        """The statements of this kind, however deeply nested."""
        return [statement for statement in self.parents if isinstance(statement, kind)]

    def calls_to(self, callee: str) -> list[tuple[ast.Call, ast.stmt]]:
        """Calls whose dotted name is `callee`, or ends with it."""
        ending = f".{callee}"
        return [
            (call, statement)
            for name, call, statement in self.calls
            if name == callee or name.endswith(ending)
        ]


class SourceFile:
    def __init__(self, path: str, text: str, is_live: bool = False) -> None:
        self.path = path
        self.is_live = is_live  # it is edited for the running process, not for the fork
        self.lines = text.split("\n")
        self.added_methods: set[tuple[Definition, str]] = set()  # each with its class
        self._text = text
        self._bodies: dict[str, Body] = {}
        self._before: defaultdict[int, list[str]] = defaultdict(list)
        self._after: defaultdict[int, list[str]] = defaultdict(list)
        self._following: defaultdict[ast.stmt, list[str]] = defaultdict(list)
        self._splices: defaultdict[int, list[tuple[int, int, int, str]]] = defaultdict(
            list
        )
        self._withs: dict[ast.stmt, list[str]] = {}
        self._deleted: set[int] = set()
        self._removed: set[ast.AST] = set()
        self._count = 0

    def body(self, qualname: str) -> Body:
        """A function, a class or `Class.method`; "" for the whole module."""
        if qualname not in self._bodies:
            node: Definition = self._tree
            for name in filter(None, qualname.split(".")):
                found = [
                    child
                    for child in node.body
                    if isinstance(child, (ast.FunctionDef, ast.ClassDef))
                    and child.name == name
                ]
                if len(found) != 1:
                    raise NoFit(f"{qualname} is not defined once")
                node = found[0]
            self._bodies[qualname] = Body(node)
        return self._bodies[qualname]

    @cached_property
    def _tree(self) -> ast.Module:
        try:
            return ast.parse(self._text)
        except (SyntaxError, ValueError) as error:
            raise NoFit(f"it is not valid Python ({error})") from None

    def insert_line(self, line: int, text: str, after: bool = False) -> None:
        """Insert next to `line`, below what is inserted there already."""
        (self._after if after else self._before)[line] += text.split("\n")

    def insert(self, statement: ast.stmt, code: str, after: bool = False) -> None:
        """Code that goes after a statement goes inside any `with` that wraps the statement."""
        text = textwrap.indent(code, " " * statement.col_offset)
        if after:
            self._following[statement] += text.split("\n")
        else:
            self.insert_line(self._with_comments(statement), text)

    def surround(self, node: ast.expr, prefix: str, suffix: str) -> None:
        assert node.end_col_offset is not None
        self.splice(node.lineno, node.col_offset, node.col_offset, prefix)
        self.splice(last_line(node), node.end_col_offset, node.end_col_offset, suffix)

    def splice(self, line: int, start: int, end: int, text: str) -> None:
        self._count += 1
        self._splices[line].append((start, self._count, end, text))

    def wrap(self, statement: ast.stmt, context: str) -> None:
        """Put a statement into a `with`, inside any that earlier edits put it in."""
        self._check_indentable(statement.lineno, last_line(statement))
        self._withs.setdefault(statement, []).append(context)

    def remove(self, statement: ast.stmt, body: Body | None = None) -> None:
        """Remove a statement with its comments, and an `if` that it leaves empty."""
        self.remove_lines(self._with_comments(statement), last_line(statement))
        self._removed.add(statement)
        parent = body.parents.get(statement) if body else None
        if isinstance(parent, ast.If) and self._removed.issuperset(parent.body):
            if parent.orelse:
                raise NoFit(f"line {statement.lineno} is all there is before an else")
            self.remove(parent, body)

    def remove_lines(self, first: int, last: int) -> None:
        self._deleted.update(range(first, last + 1))

    def render(self, first: int = 1, last: int | None = None) -> Iterator[Line]:
        """The edited text of the original lines `first` to `last`."""
        heads = {statement.lineno: statement for statement in self._withs}
        tails: defaultdict[int, list[ast.stmt]] = defaultdict(list)
        for statement in sorted(self._following, key=lambda s: -s.col_offset):
            tails[last_line(statement)].append(statement)
        depth = wrapped_until = 0
        for number in range(first, (last or len(self.lines)) + 1):
            for text in self._before.get(number, ()):
                yield Line(text, number, None)
            if number in heads:
                statement = heads[number]
                margin = " " * statement.col_offset
                for depth, context in enumerate(self._withs[statement], 1):
                    yield Line(
                        f"{margin}{INDENT * (depth - 1)}with {context}:", number, None
                    )
                wrapped_until = last_line(statement)
            if number not in self._deleted:
                indent = INDENT * depth if number <= wrapped_until else ""
                text = self._spliced(number)
                shift = None if number in self._splices else len(indent)
                yield Line(text and indent + text, number, shift)
            for text in self._after.get(number, ()):
                yield Line(text, number, None)
            for statement in tails.get(number, ()):
                indent = INDENT * (statement in self._withs)
                for text in self._following[statement]:
                    yield Line(text and indent + text, number, None)

    def _spliced(self, number: int) -> str:
        text = self.lines[number - 1]
        if number not in self._splices:
            return text
        data = text.encode()  # the syntax tree counts columns in bytes
        for start, _, end, new in sorted(self._splices[number], reverse=True):
            data = data[:start] + new.encode() + data[end:]
        return data.decode()

    def _with_comments(self, statement: ast.stmt) -> int:
        decorators = getattr(statement, "decorator_list", ())
        line: int = min(node.lineno for node in (statement, *decorators))
        while line > 1 and self.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return line

    def _check_indentable(self, first: int, last: int) -> None:
        for text in self.lines[first - 1 : last]:
            if '"""' in text or "'''" in text or text.endswith("\\"):
                raise NoFit(f"indenting lines {first} to {last} could change a string")
