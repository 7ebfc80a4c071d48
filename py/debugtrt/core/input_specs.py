"""The `Input` specs that the compiler derives from traced values, on demand."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from .scope import Slot

# The ranges that the user's `Input` specs put on the graph's symbols.
INPUT_BOUNDS: Slot[Mapping[Any, Any]] = Slot("input_bounds")


def note_input_bounds(bounds: Mapping[Any, Any]) -> None:
    INPUT_BOUNDS.set_for_scope(bounds)


def without_data(value: Any) -> Any:
    """A traced value that is safe to keep: a folded constant's is the weight itself."""
    if isinstance(value, (list, tuple)):
        return tuple(map(without_data, value))
    if isinstance(value, torch.Tensor) and not isinstance(value, FakeTensor):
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
        return False  # the compiler says it all again when it gets there

    common.logger.addFilter(mute)
    try:
        with torch.random.fork_rng(devices=[]):  # a spec draws an example tensor
            return tuple(common.construct_submodule_inputs(holder, **options))
    finally:
        common.logger.removeFilter(mute)
