"""The `Input` specs that the compiler derives from traced values, on demand."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from ...core.scope import ScopedVar

# The ranges that the user's `Input` specs put on the graph's symbols.
INPUT_BOUNDS: ScopedVar[Mapping[Any, Any] | None] = ScopedVar(None)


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
        # The compiler logs the same messages when it makes these specs itself.
        return False

    common.logger.addFilter(mute)
    try:
        with torch.random.fork_rng(devices=[]):  # a spec draws an example tensor
            return tuple(common.construct_submodule_inputs(holder, **options))
    finally:
        common.logger.removeFilter(mute)
