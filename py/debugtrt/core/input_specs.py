"""The `Input` specs that the compiler derives from traced values, on demand."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from .deferred import Deferred
from .scope import current_scope
from .values import value_of


def note_bounds(bounds: Mapping[Any, Any]) -> None:
    """`bounds` has the ranges that the user's `Input` specs put on the graph's symbols."""
    current_scope().input_bounds = bounds


def specs_of(submodule: torch.fx.GraphModule) -> Deferred:
    placeholders = submodule.graph.find_nodes(op="placeholder")
    values = {node.name: without_data(value_of(node)) for node in placeholders}
    bounds = current_scope().input_bounds
    found: list[Sequence[object]] = []

    def specs() -> Sequence[object]:
        if not found:
            try:
                found.append(input_specs(values, bounds))
            except (TypeError, ValueError):  # no engine could take these
                found.append(tuple(values.values()))
        return found[0]

    return Deferred(specs)


def without_data(value: Any) -> Any:
    """A traced value that is safe to keep: a folded constant's is the weight itself."""
    if isinstance(value, FakeTensor):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(map(without_data, value))
    if isinstance(value, torch.Tensor):
        with torch.utils._python_dispatch._disable_current_modes():
            return torch.empty(value.shape, dtype=value.dtype, device="meta")
    return value


def input_specs(
    values: Mapping[str, Any], bounds: Mapping[Any, Any] | None
) -> Sequence[Any]:
    """Ask the compiler what it would make of placeholders with these names and values."""
    from torch_tensorrt.dynamo.partitioning import common

    graph = torch.fx.Graph()
    for name, value in values.items():
        graph.placeholder(name).meta["val"] = value
    holder = SimpleNamespace(graph=graph)
    options = {"user_symbol_bounds": bounds} if bounds else {}

    def mute(record: logging.LogRecord) -> bool:
        return False  # the compiler logs the same when it makes these specs itself

    common.logger.addFilter(mute)
    try:
        with torch.random.fork_rng(devices=[]):  # a spec draws an example tensor
            return tuple(common.construct_submodule_inputs(holder, **options))
    finally:
        common.logger.removeFilter(mute)
