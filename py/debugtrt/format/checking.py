"""Check that data from a file has the types that its annotations state."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeVar

MAX_DEPTH = 32  # how deeply a finding may nest; other fields have fixed shapes

T = TypeVar("T")


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def checked(instance: T) -> T:
    """Run `check` on each field of a dataclass or a named tuple, and return the instance."""
    for name, kind in _hints(type(instance)).items():  # type: ignore[arg-type]
        check(getattr(instance, name), kind)
    return instance


def check(value: Any, kind: Any, depth: int = 0) -> None:
    """Raise ValueError unless `value` is of `kind`, and RecursionError if it is too deep."""
    if depth > MAX_DEPTH:
        raise RecursionError
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        if value is not None:
            check(value, parts[0], depth)
    elif kind is Any:
        _check_depth([value], depth)
    elif origin in (list, Sequence, dict):
        require(type(value) is (dict if origin is dict else list))
        for item in value.values() if origin is dict else value:
            check(item, parts[-1], depth + 1)
    elif dataclasses.is_dataclass(kind):
        checked(value)
    else:
        require(type(value) is kind or (kind is float and type(value) is int))


def _check_depth(level: list[Any], depth: int) -> None:
    """Check the nesting level by level, which is much quicker than a call for each value."""
    while level:
        if depth > MAX_DEPTH:
            raise RecursionError
        lists = (value for value in level if type(value) is list)
        dicts = (value.values() for value in level if type(value) is dict)
        level = [*chain.from_iterable(lists), *chain.from_iterable(dicts)]
        depth += 1


def check_ids(numbers: list[int]) -> None:
    """A quick `check` for the long lists of node ids."""
    require(type(numbers) is list and set(map(type, numbers)) <= {int})
    require(min(numbers, default=0) >= 0)


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)
