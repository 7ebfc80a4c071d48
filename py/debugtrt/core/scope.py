"""Variables that last for one call into the compiler, and belong to the calling thread.

They can't be kept on `CompilationSettings`, because one such object may serve several
compiles at once: it is a default argument, and a hook may compile with `info.settings`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass
class Scope:
    values: dict[ScopedVar[Any], Any] = field(default_factory=dict)
    # What to do when the scope ends, and by then what its function has returned.
    exits: ExitStack = field(default_factory=ExitStack)
    result: object = None


_SCOPE: ContextVar[Scope | None] = ContextVar("compile_scope", default=None)


@dataclass(eq=False)
class ScopedVar(Generic[T]):
    """A value that is set holds until the current scope ends, also in inner scopes.

    A hook may start a compile of its own, so hooks get the default unless `seen_by_hooks`.
    """

    default: T
    seen_by_hooks: bool = False

    def get(self) -> T:
        scope = _SCOPE.get()
        value: T = scope.values.get(self, self.default) if scope else self.default
        return value

    def set(self, value: T) -> None:
        current_scope().values[self] = value


def current_scope() -> Scope:
    return _SCOPE.get() or Scope()


@contextmanager
def new_scope(for_hooks: bool = False) -> Iterator[Scope]:
    outer = current_scope().values.items()
    scope = Scope({var: x for var, x in outer if var.seen_by_hooks or not for_hooks})
    token = _SCOPE.set(scope)
    try:
        with scope.exits:
            yield scope
    finally:
        _SCOPE.reset(token)
