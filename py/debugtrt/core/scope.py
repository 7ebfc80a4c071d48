"""State that lasts for one call into the compiler, and belongs to the calling thread.

An entry point opens a scope. Whatever is started inside it ends with it::

    @scoped
    def compile_module(gm, ...):
        start_naming()  # sets a Slot until compile_module returns or raises
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Scope:
    def __init__(self) -> None:
        self.exits = ExitStack()
        self.result: Any = None  # what the entry point returned, once it has


_SCOPE: ContextVar[Scope] = ContextVar("scope")
_PRIVATE_SLOTS: list[ContextVar[Any]] = []


class Slot(Generic[T]):
    """A context variable that is None until set.

    Unless it is `shared`, code that runs `outside_compile()` sees it unset.
    """

    def __init__(self, name: str, shared: bool = False) -> None:
        self._variable: ContextVar[T | None] = ContextVar(name, default=None)
        if not shared:
            _PRIVATE_SLOTS.append(self._variable)

    def get(self) -> T | None:
        return self._variable.get()

    @contextmanager
    def set_to(self, value: T | None) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            yield
        finally:
            self._variable.reset(token)

    def set_for_scope(self, value: T | None) -> None:
        current_scope().exits.enter_context(self.set_to(value))


def current_scope() -> Scope:
    return _SCOPE.get()


@contextmanager
def compile_scope() -> Iterator[Scope]:
    """A scope for a function that can't take `scoped`, whose frame would shift warnings."""
    scope = Scope()
    token = _SCOPE.set(scope)
    try:
        with scope.exits:
            yield scope
    finally:
        _SCOPE.reset(token)


def scoped(entry_point: F) -> F:
    """Give each call of `entry_point` a scope."""

    @functools.wraps(entry_point)
    def in_scope(*args: Any, **kwargs: Any) -> Any:
        with compile_scope() as scope:
            scope.result = entry_point(*args, **kwargs)
        return scope.result

    return cast(F, in_scope)


@contextmanager
def outside_compile() -> Iterator[None]:
    """Run foreign code so that a compile which it starts is no part of the current one."""
    tokens = [(variable, variable.set(None)) for variable in _PRIVATE_SLOTS]
    try:
        yield
    finally:
        for variable, token in tokens:
            variable.reset(token)
