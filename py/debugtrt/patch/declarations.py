"""The edits that declare a new option: a constant, a parameter, a field, a dict entry."""

from __future__ import annotations

import ast
import re
import textwrap
from dataclasses import dataclass, field

from .anchors import Anchor
from .edits import SourceEdit, find, function_of
from .source import INDENT, Body, NoFit, SourceFile, dotted, last_line


@dataclass(frozen=True)
class AddConstant(SourceEdit):
    """A module-level constant, after the constant `after`."""

    code: str
    after: Anchor

    def apply(self, source: SourceFile, body: Body) -> None:
        source.insert(find(self.after, body)[0], self.code, after=True)


@dataclass(frozen=True)
class AddEntry(SourceEdit):
    """Add `"name": name` to the dict literal that `to` assigns."""

    name: str
    to: Anchor

    def apply(self, source: SourceFile, body: Body) -> None:
        literal = getattr(find(self.to, body)[0], "value", None)
        if not isinstance(literal, ast.Dict):
            raise NoFit(f"{self.to} is no dict literal")
        _append_item(source, last_line(literal), f'"{self.name}": {self.name},')


def _append_item(source: SourceFile, closing_line: int, item: str) -> None:
    """Add to a bracketed list with one item a line, above its closing bracket."""
    closing = source.lines[closing_line - 1]
    if closing.lstrip()[:1] not in (")", "}"):
        raise NoFit(f"line {closing_line} does not start with the closing bracket")
    margin = closing[: len(closing) - len(closing.lstrip())]
    source.insert_line(closing_line, f"{margin}{INDENT}{item}")


@dataclass(frozen=True)
class _Declaration(SourceEdit):
    name: str
    annotation: str
    default: str
    doc: str = field(default="")

    def new_code(self) -> str:
        return f"{self.annotation} {self.default}"

    def declaration(self) -> str:
        return f"{self.name}: {self.annotation} = {self.default}"

    def document(
        self, source: SourceFile, node: ast.FunctionDef | ast.ClassDef
    ) -> None:
        """Add an entry after the last `name (type): text` of the docstring."""
        if ast.get_docstring(node) is None:
            return
        docstring = node.body[0]
        entry, margin = 0, ""
        for number in range(docstring.lineno, last_line(docstring)):
            text = source.lines[number - 1]
            if found := re.match(r"( +)\w+ \(.*\):", text):
                entry, margin = number, found[1]
            elif entry == number - 1 and text.startswith(f"{margin} "):
                entry = number  # its second line
        if entry:
            text = f"{margin}{self.name} ({self.annotation}): {self.doc}"
            source.insert_line(entry, text, after=True)


@dataclass(frozen=True)
class AddParameter(_Declaration):
    """A last named parameter, so that no positional caller is affected."""

    def apply(self, source: SourceFile, body: Body) -> None:
        function = function_of(body)
        arguments = function.args
        if any(a.arg == self.name for a in (*arguments.args, *arguments.kwonlyargs)):
            raise NoFit(f"{self.name} is a parameter already")
        if arguments.kwarg is None:
            closing = last_line((arguments.kw_defaults or arguments.defaults)[-1]) + 1  # type: ignore[arg-type]
            _append_item(source, closing, f"{self.declaration()},")
        elif source.lines[arguments.kwarg.lineno - 1].lstrip().startswith("**"):
            margin = " " * (function.col_offset + len(INDENT))
            source.insert_line(arguments.kwarg.lineno, f"{margin}{self.declaration()},")
        else:
            raise NoFit("the parameters are not one a line")
        self.document(source, function)


@dataclass(frozen=True)
class AddField(_Declaration):
    """A last field of a dataclass."""

    def apply(self, source: SourceFile, body: Body) -> None:
        fields = [s for s in body.node.body if isinstance(s, ast.AnnAssign)]
        if not isinstance(body.node, ast.ClassDef) or not fields:
            raise NoFit("found no dataclass fields")
        if any(dotted(other.target) == self.name for other in fields):
            raise NoFit(f"{self.name} is a field already")
        source.insert(fields[-1], self.declaration(), after=True)
        self.document(source, body.node)


@dataclass(frozen=True)
class AddToMethod(SourceEdit):
    """Add `code` at the end of a dataclass's method, and define the method if need be."""

    name: str
    code: str

    def apply(self, source: SourceFile, body: Body) -> None:
        methods = [s for s in body.node.body if isinstance(s, ast.FunctionDef)]
        if not methods:
            raise NoFit("found no method")
        for method in methods:
            if method.name == self.name:
                source.insert(method.body[-1], self.code, after=True)
                return
        if (body.node, self.name) not in source.added_methods:
            source.added_methods.add((body.node, self.name))
            source.insert(methods[0], f"def {self.name}(self) -> None:")
        source.insert(methods[0], textwrap.indent(self.code, INDENT))
