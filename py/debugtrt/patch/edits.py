"""The kinds of edit. Each finds its place in a `SourceFile` and says what to change there."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from typing import NamedTuple

from .anchors import Anchor
from .source import Body, NoFit, SourceFile, dotted, last_line

Release = tuple[int, int]


class Place(NamedTuple):
    file: str  # under torch_tensorrt/
    qualname: str = ""  # "" for the module

    def __str__(self) -> str:
        return f"{self.file}:{self.qualname}".rstrip(":")


@dataclass(frozen=True, kw_only=True)
class SourceEdit:
    inside: Place | tuple[Place, ...]
    # The edit must fit this release and later ones. It is also applied to others that it fits.
    since: Release = (0, 0)
    # An optional edit only adds a stage or a reason, and is skipped where it does not fit.
    optional: bool = False

    @property
    def places(self) -> tuple[Place, ...]:
        return (self.inside,) if isinstance(self.inside, Place) else self.inside

    def apply(self, source: SourceFile, body: Body) -> None:
        """Raises NoFit, before changing anything, if the anchor is not there."""
        raise NotImplementedError

    def new_code(self) -> str:
        """The text that this edit brings in, whose names may need importing."""
        names = ("code", "context", "decorator", "setter", "through", "to")
        texts = (getattr(self, name, None) for name in names)
        return " ".join(text for text in texts if isinstance(text, str))

    def __str__(self) -> str:
        hidden = ("inside", "since", "optional", "doc", "annotation")
        shown = (repr(v) for k, v in vars(self).items() if k not in hidden and v)
        return f"{type(self).__name__}({', '.join(shown)})"


def find(anchor: Anchor, body: Body) -> list[ast.stmt]:
    found = anchor.find(body)
    if not found:
        raise NoFit(f"found no {anchor}")
    return found


@dataclass(frozen=True)
class Insert(SourceEdit):
    code: str
    before: Anchor | None = None
    after: Anchor | None = None

    def apply(self, source: SourceFile, body: Body) -> None:
        anchor = self.before or self.after
        assert anchor is not None
        for statement in find(anchor, body):
            source.insert(statement, self.code, after=self.before is None)


@dataclass(frozen=True)
class Remove(SourceEdit):
    statements: Anchor

    def apply(self, source: SourceFile, body: Body) -> None:
        for statement in find(self.statements, body):
            source.remove(statement, body)


@dataclass(frozen=True)
class ReplaceBody(SourceEdit):
    """Replace all of a function but its signature and docstring."""

    code: str

    def apply(self, source: SourceFile, body: Body) -> None:
        function = function_of(body)
        statements = function.body[ast.get_docstring(function) is not None :]
        source.insert(statements[0], self.code)
        source.remove_lines(statements[0].lineno, last_line(function))


@dataclass(frozen=True)
class Around(SourceEdit):
    """Put each statement `call(...)` or `x = call(...)` into a `with` block.

    In `context`, `{0}` and `{1}` stand for the call's first arguments, `{self}` for the
    object that it is a method of, and `{name}` for its keyword argument of that name.
    With `result`, as in "stage.result", the block ends by giving it the value of `x`.
    """

    call: str
    context: str
    result: str | None = None
    first_only: bool = False

    def apply(self, source: SourceFile, body: Body) -> None:
        calls = body.calls_to(self.call)
        steps = [(c, s) for c, s in calls if getattr(s, "value", None) is c]
        if not steps:
            raise NoFit(f"found no call to {self.call}")
        steps = steps[:1] if self.first_only else steps
        contexts = [self._context_for(call) for call, _ in steps]
        for (_, statement), context in zip(steps, contexts, strict=True):
            target = _assigned(statement)
            if self.result and target:
                source.wrap(statement, f"{context} as {self.result.partition('.')[0]}")
                source.insert(statement, f"{self.result} = {target}", after=True)
            else:
                source.wrap(statement, context)

    def _context_for(self, call: ast.Call) -> str:
        if "{" not in self.context:
            return self.context
        keywords = {k.arg: ast.unparse(k.value) for k in call.keywords if k.arg}
        arguments = [*map(ast.unparse, call.args[:2]), *keywords.values()]
        keywords["self"] = dotted(call.func).rpartition(".")[0]
        try:
            return self.context.format(*arguments, **keywords)
        except LookupError:
            raise NoFit(f"{self.call} is called with other arguments") from None


def _assigned(statement: ast.stmt) -> str | None:
    """The name that a statement assigns to, or the first of several."""
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return None
    target = (
        statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    )
    return dotted(target.elts[0] if isinstance(target, ast.Tuple) else target)


@dataclass(frozen=True)
class PassResult(SourceEdit):
    """Turn `call(x)` into `through(call(x))`."""

    call: str
    through: str

    def apply(self, source: SourceFile, body: Body) -> None:
        calls = body.calls_to(self.call)
        if not calls:
            raise NoFit(f"found no call to {self.call}")
        for call, _ in calls:
            source.surround(call, f"{self.through}(", ")")


@dataclass(frozen=True)
class Redirect(SourceEdit):
    """Call `to` in place of `call`, with `first` ahead of the arguments.

    In `first`, `{}` stands for the function that was called.
    """

    call: str
    to: str
    first: str = ""

    def apply(self, source: SourceFile, body: Body) -> None:
        calls = [call for call, _ in body.calls_to(self.call)]
        if not calls or any(c.func.lineno != last_line(c.func) for c in calls):
            raise NoFit(f"found no call to {self.call}")
        if self.first and not all(call.args for call in calls):
            raise NoFit(f"{self.call} is called with other arguments")
        for call in calls:
            callee = call.func
            source.splice(callee.lineno, callee.col_offset, _end(callee), self.to)
            if self.first:
                first = self.first.format(dotted(callee))
                source.surround(call.args[0], f"{first}, ", "")


@dataclass(frozen=True)
class InHandler(SourceEdit):
    """Start the `except` clause that catches `caught` with `code`, which may use `error`."""

    caught: str
    code: str

    def apply(self, source: SourceFile, body: Body) -> None:
        handlers = [
            handler
            for statement in body.parents
            for handler in getattr(statement, "handlers", ())
            if handler.type and self.caught in ast.unparse(handler.type)
        ]
        if not handlers:
            raise NoFit(f"found no `except {self.caught}`")
        for handler in handlers:
            if handler.name is None:
                source.surround(handler.type, "", " as error")
            code = re.sub(r"\berror\b", handler.name or "error", self.code)
            source.insert(handler.body[0], code)


def _end(node: ast.expr) -> int:
    assert node.end_col_offset is not None
    return node.end_col_offset


@dataclass(frozen=True)
class SetThrough(SourceEdit):
    """Turn each `x.attribute = value` into `setter(x, value)`."""

    attribute: str
    setter: str

    def apply(self, source: SourceFile, body: Body) -> None:
        found = []
        for statement in body.all(ast.Assign):
            target = statement.targets[0]
            if isinstance(target, ast.Attribute) and target.attr == self.attribute:
                found.append((statement, target))
        if not found:
            raise NoFit(f"found no assignment to .{self.attribute}")
        for statement, target in found:
            line, end = statement.lineno, statement.end_col_offset or 0
            start = source.lines[line - 1].encode().index(b"=", _end(target)) + 1
            call = f"{self.setter}({dotted(target.value)},"
            source.splice(line, target.col_offset, start, call)
            source.splice(last_line(statement), end, end, ")")


@dataclass(frozen=True)
class Decorate(SourceEdit):
    """Add a decorator: innermost, unless the others need the bare function."""

    decorator: str
    outermost: bool = False

    def apply(self, source: SourceFile, body: Body) -> None:
        function = function_of(body)
        others = function.decorator_list if self.outermost else []
        line = others[0].lineno if others else function.lineno
        source.insert_line(line, f"{' ' * function.col_offset}@{self.decorator}")
        # The decorator adds a frame, and warnings must still point at the caller. In a
        # running process, `live.decorate` corrects their stack levels instead.
        if not source.is_live:
            for level in _stack_levels(body):
                deeper = str(ast.literal_eval(level) + 1)
                source.splice(level.lineno, level.col_offset, _end(level), deeper)


def _stack_levels(body: Body) -> list[ast.Constant]:
    return [
        keyword.value
        for call, _ in body.calls_to("warn")
        for keyword in call.keywords
        if keyword.arg == "stacklevel" and isinstance(keyword.value, ast.Constant)
    ]


def function_of(body: Body) -> ast.FunctionDef:
    if not isinstance(body.node, ast.FunctionDef):
        raise NoFit("it is not a function")
    return body.node
