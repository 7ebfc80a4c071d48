"""The lines, modules and ops that `why` and the page's search can be asked about.

Each table uses a node's last version, and leaves out the nodes that only stand for another node
across a submodule's edge.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from itertools import accumulate
from typing import TypeVar

from ..format.nodes import RecordedNode
from .model import Compile
from .trace import short_op

Key = TypeVar("Key", bound=Hashable)


def ids_by_line(compile_: Compile) -> dict[tuple[str, int], list[int]]:
    """Node ids by file and line. A node is listed under each line of its call stack."""
    return _ids_by(
        compile_, lambda n: ((at.file, at.line) for at in n.stack or [n.source] if at)
    )


def ids_by_module(compile_: Compile) -> dict[str, list[int]]:
    """Node ids by module. A node is listed under its module and each enclosing module."""
    return _ids_by(
        compile_, lambda n: accumulate((n.module or "").split("."), "{}.{}".format)
    )


def ids_by_op(compile_: Compile) -> dict[str, list[int]]:
    return _ids_by(compile_, lambda n: [short_op(n)] if n.op == "call_function" else [])


def _ids_by(
    compile_: Compile, keys_of: Callable[[RecordedNode], Iterable[Key]]
) -> dict[Key, list[int]]:
    found: dict[Key, list[int]] = {}
    for *_, node in compile_.history:
        if compile_.across_boundaries(node.id) == node.id:
            for key in keys_of(node):
                found.setdefault(key, []).append(node.id)
    return found
