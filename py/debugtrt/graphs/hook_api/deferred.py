"""Fields of `GraphHookInfo` that are fetched when they are read.

Nothing is computed that no hook asks for, and an `info` that a hook keeps need not keep
weights or engines alive.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...core.partition_summary import without_data
from ...core.values import value_of
from .input_specs import INPUT_BOUNDS, input_specs


@dataclass(slots=True, eq=False)
class Deferred:
    fetch: Callable[[], object]


class _DeferrableField:
    def __init__(self, default: object) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, info: object, owner: type | None = None) -> object:
        if info is None:
            return self._default
        value = vars(info).get(self._key, self._default)
        return value.fetch() if isinstance(value, Deferred) else value

    def __set__(self, info: object, value: object) -> None:
        vars(info)[self._key] = value


def deferrable(default: object) -> Any:
    """A dataclass field that takes its value, or a `Deferred` that gives it."""
    return _DeferrableField(default)


def example_inputs(inputs: Iterable[object]) -> Deferred:
    """Defer the inputs. Weights, which torch.compile passes as inputs, are held weakly."""

    def hold(value: object) -> Callable[[], object]:
        static = getattr(value, "_dynamo_static_input_type", None)
        if isinstance(value, torch.nn.Parameter) or static:
            return weakref.ref(value)
        return lambda: value

    held = [hold(value) for value in inputs]
    return Deferred(lambda: tuple(get() for get in held))


def lifted_weights(program: object) -> Deferred:
    """The tensors that an exported program's graph takes as placeholders."""
    if not isinstance(program, torch.export.ExportedProgram):
        return Deferred(dict)
    alive = weakref.ref(program)

    def by_placeholder() -> dict[str, object]:
        if (found := alive()) is None:
            return {}
        stored = {**found.constants, **found.state_dict}
        specs = found.graph_signature.input_specs
        return {s.arg.name: stored[s.target] for s in specs if s.target in stored}

    return Deferred(by_placeholder)


def specs_of(submodule: torch.fx.GraphModule) -> Deferred:
    """The `Input` specs that the compiler would derive for `submodule`."""
    placeholders = submodule.graph.find_nodes(op="placeholder")
    values = {node.name: without_data(value_of(node)) for node in placeholders}
    bounds = INPUT_BOUNDS.get()
    found: list[Sequence[object]] = []

    def specs() -> Sequence[object]:
        if not found:
            try:
                found.append(input_specs(values, bounds))
            except (TypeError, ValueError):  # no engine could take these
                found.append(tuple(values.values()))
        return found[0]

    return Deferred(specs)
