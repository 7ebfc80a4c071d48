"""The user's names for the inputs of a graph that torch.compile has traced.

Dynamo makes an input of each tensor that the code reads, weights included. The next tracer
calls them `arg0_1`, `arg1_1` ..., and notes which of Dynamo's inputs each one is.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTInput

from ...core.scope import ScopedVar

# Under torch.compile: the graph that Dynamo handed over.
DYNAMO_GRAPH: ScopedVar[torch.fx.GraphModule | None] = ScopedVar(None)

_VARIABLE = re.compile(r"L\['kwargs'\]\['(\w+)'\]|[LG]\['(\w+)'\]")
_SUBMODULE = re.compile(r"\._modules\['(.*?)'\]")


def input_names(gm: torch.fx.GraphModule) -> dict[str, str | None]:
    """By placeholder: an expression such as `x` or `batch['ids']`, or None for a weight."""
    traced = DYNAMO_GRAPH.get()
    if traced is None:
        return {}
    originals = traced.graph.find_nodes(op="placeholder")
    names: dict[str, str | None] = {}
    for node in gm.graph.find_nodes(op="placeholder"):
        place = node.meta.get("desc")
        if not isinstance(place, PlainAOTInput) or place.idx >= len(originals):
            continue
        original = originals[place.idx]
        if (source := getattr(original, "_dynamo_source", None)) is None:
            continue
        value = original.meta.get("example_value")
        if isinstance(value, torch.nn.Parameter) or "._buffers[" in source.name:
            names[node.name] = None
        else:
            name = _VARIABLE.sub(lambda found: found[1] or found[2], source.name)
            names[node.name] = _SUBMODULE.sub(r".\1", name)
    return names


def renamed(
    values: list[tuple[str, Any]], names: Mapping[str, str | None]
) -> list[tuple[str, Any]]:
    """(name, value) pairs under the user's names, without the weights."""
    pairs = ((names.get(name, name), value) for name, value in values)
    return [(name, value) for name, value in pairs if name is not None]
