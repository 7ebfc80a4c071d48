"""The kinds of edit. Each finds its place in a `Source` and says what to change there."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from .anchors import Anchor
from .source import INDENT, Body, NoFit, Source, dotted, last_line

Release = tuple[int, int]


class Place(NamedTuple):
    file: str  # under torch_tensorrt/
    qualname: str = ""  # "" for the module

    def __str__(self) -> str:
        return f"{self.file}:{self.qualname}".rstrip(":")


@dataclass(frozen=True, kw_only=True)
class Edit:
    inside: Place | tuple[Place, ...]
    # The edit must fit releases from this one on, and is applied wherever else it does.
    since: Release = (0, 0)

    @property
    def places(self) -> tuple[Place, ...]:
        return (self.inside,) if isinstance(self.inside, Place) else self.inside

    def apply(self, source: Source, body: Body) -> None:
        """Raises NoFit, before changing anything, if the anchor is not there."""
        raise NotImplementedError

    def new_code(self) -> str:
        """The text that this edit brings in, whose names may need importing."""
        return ""

    def __str__(self) -> str:
        hidden = ("inside", "since", "doc", "annotation")
        shown = (repr(v) for k, v in vars(self).items() if k not in hidden and v)
        return f"{type(self).__name__}({', '.join(shown)})"


def _find(anchor: Anchor, body: Body) -> list[ast.stmt]:
    found = anchor.find(body)
    if not found:
        raise NoFit(f"found no {anchor}")
    return found


@dataclass(frozen=True)
class Insert(Edit):
    code: str
    before: Anchor | None = None
    after: Anchor | None = None
    first: bool = False  # ahead of what earlier edits put at the same place

    def apply(self, source: Source, body: Body) -> None:
        anchor = self.before or self.after
        assert anchor is not None
        for statement in _find(anchor, body):
            source.insert(statement, self.code, self.before is None, self.first)

    def new_code(self) -> str:
        return self.code


@dataclass(frozen=True)
class Remove(Edit):
    statements: Anchor

    def apply(self, source: Source, body: Body) -> None:
        for statement in _find(self.statements, body):
            source.remove(statement, body)


@dataclass(frozen=True)
class Drop(Edit):
    """Drop a function, or a whole module, that nothing calls any more."""

    def apply(self, source: Source, body: Body) -> None:
        if isinstance(body.node, ast.Module):
            source.remove_lines(1, len(source.lines))
        else:
            source.remove(body.node)


@dataclass(frozen=True)
class Within(Edit):
    """Put a statement, or all that comes after one, into a `with` block."""

    context: str
    statement: Anchor | None = None
    all_after: Anchor | None = None

    def apply(self, source: Source, body: Body) -> None:
        if self.all_after is not None:
            first = _find(self.all_after, body)[0]
            if body.parents[first] is not body.node:
                raise NoFit(f"{self.all_after} is inside a block")
            source.wrap_rest(first, last_line(body.node.body[-1]), self.context)
        elif self.statement is not None:
            for statement in _find(self.statement, body):
                source.wrap(statement, self.context)

    def new_code(self) -> str:
        return self.context


@dataclass(frozen=True)
class Wrap(Edit):
    """Pass a callee through a function: `f(x)` becomes `observed(f)(x)`.

    With `result=True` it is the call's result that is passed.
    """

    call: str
    template: str  # "{}" stands for what is there
    result: bool = False
    outside: bool = False  # round what earlier edits put round the same callee

    def apply(self, source: Source, body: Body) -> None:
        calls = body.calls_to(self.call)
        # Given `x = f()` and also `g(f())`, only the first is a step of the pipeline.
        steps = [pair for pair in calls if getattr(pair[1], "value", None) is pair[0]]
        if not calls:
            raise NoFit(f"found no call to {self.call}")
        for call, _ in steps or calls:
            prefix, suffix = self.template.split("{}")
            source.surround(
                call if self.result else call.func, prefix, suffix, self.outside
            )

    def new_code(self) -> str:
        return self.template


@dataclass(frozen=True)
class Redirect(Edit):
    """Call `to` in place of `call`; with `passing`, hand it the old callee first."""

    call: str
    to: str
    passing: bool = False

    def apply(self, source: Source, body: Body) -> None:
        calls = [call for call, _ in body.calls_to(self.call)]
        if not calls or any(c.func.lineno != last_line(c.func) for c in calls):
            raise NoFit(f"found no call to {self.call}")
        for call in calls:
            callee = call.func
            source.splice(callee.lineno, callee.col_offset, _end(callee), self.to)
            if self.passing:
                source.surround(call.args[0], f"{dotted(callee)}, ", "")

    def new_code(self) -> str:
        return self.to


def _end(node: ast.expr) -> int:
    assert node.end_col_offset is not None
    return node.end_col_offset


@dataclass(frozen=True)
class SetThrough(Edit):
    """Turn each `x.attribute = value` into `setter(x, value)`."""

    attribute: str
    setter: str

    def apply(self, source: Source, body: Body) -> None:
        found = [
            (statement, target)
            for statement in body.parents
            if isinstance(statement, ast.Assign)
            and isinstance(target := statement.targets[0], ast.Attribute)
            and target.attr == self.attribute
        ]
        if not found:
            raise NoFit(f"found no assignment to .{self.attribute}")
        for statement, target in found:
            line, end = statement.lineno, statement.end_col_offset or 0
            start = source.lines[line - 1].encode().index(b"=", _end(target)) + 1
            call = f"{self.setter}({dotted(target.value)},"
            source.splice(line, target.col_offset, start, call)
            source.splice(last_line(statement), end, end, ")")

    def new_code(self) -> str:
        return self.setter


@dataclass(frozen=True)
class Decorate(Edit):
    """Add a decorator: innermost, unless the others need the bare function."""

    decorator: str
    outermost: bool = False

    def apply(self, source: Source, body: Body) -> None:
        function = _function(body)
        others = function.decorator_list if self.outermost else []
        line = others[0].lineno if others else function.lineno
        source.insert_line(line, f"{' ' * function.col_offset}@{self.decorator}")

    def new_code(self) -> str:
        return self.decorator


@dataclass(frozen=True)
class AddConstant(Edit):
    """A module-level constant, after the constant `after`."""

    code: str
    after: Anchor

    def apply(self, source: Source, body: Body) -> None:
        source.insert(_find(self.after, body)[0], self.code, after=True)

    def new_code(self) -> str:
        return self.code


@dataclass(frozen=True)
class AddEntry(Edit):
    """Add `"name": name` to the dict literal that `to` assigns."""

    name: str
    to: Anchor

    def apply(self, source: Source, body: Body) -> None:
        literal = getattr(_find(self.to, body)[0], "value", None)
        if not isinstance(literal, ast.Dict):
            raise NoFit(f"{self.to} is no dict literal")
        _append_item(source, last_line(literal), f'"{self.name}": {self.name},')


def _append_item(source: Source, closing_line: int, item: str) -> None:
    """Add to a bracketed list with one item a line, above its closing bracket."""
    closing = source.lines[closing_line - 1]
    if closing.lstrip()[:1] not in (")", "}"):
        raise NoFit(f"line {closing_line} does not start with the closing bracket")
    margin = closing[: len(closing) - len(closing.lstrip())]
    source.insert_line(closing_line, f"{margin}{INDENT}{item}")


@dataclass(frozen=True)
class _Declaration(Edit):
    name: str
    annotation: str
    default: str
    doc: str = field(default="")

    def new_code(self) -> str:
        return f"{self.annotation} {self.default}"

    def declaration(self) -> str:
        return f"{self.name}: {self.annotation} = {self.default}"

    def document(self, source: Source, node: ast.FunctionDef | ast.ClassDef) -> None:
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

    def apply(self, source: Source, body: Body) -> None:
        function = _function(body)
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

    def apply(self, source: Source, body: Body) -> None:
        fields = [s for s in body.node.body if isinstance(s, ast.AnnAssign)]
        if not isinstance(body.node, ast.ClassDef) or not fields:
            raise NoFit("found no dataclass fields")
        if any(dotted(other.target) == self.name for other in fields):
            raise NoFit(f"{self.name} is a field already")
        source.insert(fields[-1], self.declaration(), after=True)
        self.document(source, body.node)


def _function(body: Body) -> ast.FunctionDef:
    if not isinstance(body.node, ast.FunctionDef):
        raise NoFit("it is not a function")
    return body.node
