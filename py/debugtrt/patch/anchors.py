"""Ways to point at statements by their syntax, never by line or by quoted text."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Protocol

from .source import Body, dotted


class Anchor(Protocol):
    def find(self, body: Body) -> list[ast.stmt]: ...


@dataclass(frozen=True)
class Calling:
    """The statements that call `callee`."""

    callee: str

    def find(self, body: Body) -> list[ast.stmt]:
        return list(dict.fromkeys(found for _, found in body.calls_to(self.callee)))


@dataclass(frozen=True)
class LoopCalling:
    """The outermost `for` loop round a call to `callee`."""

    callee: str

    def find(self, body: Body) -> list[ast.stmt]:
        loops = []
        for statement in Calling(self.callee).find(body):
            node: ast.AST = statement
            loop = None
            while isinstance(node, ast.stmt) and node in body.parents:
                loop = node if isinstance(node, ast.For) else loop
                node = body.parents[node]
            loops += [loop] if loop else []
        return list(dict.fromkeys(loops))


@dataclass(frozen=True)
class IfTesting:
    """The `if` statements whose condition mentions `word`."""

    word: str

    def find(self, body: Body) -> list[ast.stmt]:
        return [s for s in body.all(ast.If) if self.word in body.words[s]]


@dataclass(frozen=True)
class Using:
    """The assignments and bare calls that mention `word`."""

    word: str

    def find(self, body: Body) -> list[ast.stmt]:
        simple = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)
        return [
            s
            for s in body.parents
            if isinstance(s, simple) and self.word in body.words[s]
        ]


@dataclass(frozen=True)
class Assigning:
    """The assignments to `target`."""

    target: str

    def find(self, body: Body) -> list[ast.stmt]:
        return [s for s in body.all(ast.Assign) if dotted(s.targets[0]) == self.target]


@dataclass(frozen=True)
class Returning:
    """The `return` statements whose value is the name or constant `value`."""

    value: str

    def find(self, body: Body) -> list[ast.stmt]:
        returns = body.all(ast.Return)
        plain = (ast.Name, ast.Constant)
        return [
            s
            for s in returns
            if isinstance(s.value, plain) and ast.unparse(s.value) == self.value
        ]


@dataclass(frozen=True)
class First:
    """The first of `several`."""

    several: Anchor

    def find(self, body: Body) -> list[ast.stmt]:
        return self.several.find(body)[:1]


@dataclass(frozen=True)
class StartOf:
    """The first statement inside each of `block`."""

    block: Anchor

    def find(self, body: Body) -> list[ast.stmt]:
        return [vars(statement)["body"][0] for statement in self.block.find(body)]


@dataclass(frozen=True)
class Start:
    """The first statement after the docstring and any imports."""

    def find(self, body: Body) -> list[ast.stmt]:
        statements = body.node.body[ast.get_docstring(body.node) is not None :]
        imports = (ast.Import, ast.ImportFrom)
        return [s for s in statements if not isinstance(s, imports)][:1]
