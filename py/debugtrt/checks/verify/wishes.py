"""Options and ranges that the user asked for, and that this release ignores or narrows."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Sequence
from typing import Any, cast

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves

from ...format.findings import FAULT, Finding
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo, value_of
from .findings import finding

_KIND = "option_ignored"
_INSTEAD = {
    "torch_executed_modules": "Name those modules' ops in torch_executed_ops instead.",
    "enabled_precisions": "Cast the model and its inputs, or set enable_autocast=True.",
}


def ignored_options(info: GraphHookInfo) -> Iterator[Finding]:
    for name in getattr(info, "ignored_options", ()):
        known = (field.name for field in dataclasses.fields(cast(Any, info.settings)))
        near = difflib.get_close_matches(name, [*known, "custom_engine_cache"], n=3)
        guess = f"Did you mean {' or '.join(near)}?" if near else "Check its spelling."
        message = f"This release of Torch-TensorRT ignores the option {name}."
        yield _ignored(info, name, message, _INSTEAD.get(name, guess))
    settings: Any = info.settings
    for name in ("cache_built_engines", "reuse_cached_engines"):
        if getattr(settings, name) and settings.immutable_weights:
            message = f"{name} does nothing, since only a refittable engine is cached."
            yield _ignored(info, name, message, "Set immutable_weights=False.")
            break


def _ignored(info: GraphHookInfo, name: str, message: str, cure: str) -> Finding:
    return finding(_KIND, info, f"{message} {cure}", {"option": name})


class AskedRanges:
    """The range that the user's `Input` specs give each symbolic size of the model."""

    def __init__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._asked: dict[Any, tuple[str, int, int, int]] = {}
        placeholders = gm.graph.find_nodes(op="placeholder")
        nodes = [node for node in placeholders if node.name not in info.weights]
        specs = tree_leaves(info.inputs)
        if len(nodes) == len(specs):
            for node, spec in zip(nodes, specs, strict=True):
                for symbol, axis, least, most in _ranges(node, spec):
                    self._asked.setdefault(symbol, (node.name, axis, least, most))

    def narrowed(
        self, engine: FrozenGraph, specs: Sequence[Any], info: GraphHookInfo
    ) -> Iterator[Finding]:
        """Report, once each, the sizes whose range in the engine's `specs` is too narrow."""
        for node, spec in zip(engine.placeholders, specs, strict=False):
            for symbol, _, least, most in _ranges(node, spec):
                if symbol not in self._asked:
                    continue
                name, axis, low, high = self._asked[symbol]
                if least > low or most < high:
                    del self._asked[symbol]
                    message = (
                        f"The Input for {name} asks for {low} to {high} along axis {axis}, "
                        f"but the engine is built for {least} to {most}, and will refuse "
                        "the rest. Give the range to export as well, with "
                        f'torch.export.Dim("size", min={low}, max={high}).'
                    )
                    yield finding(
                        _KIND, info, message, {"option": "Input"}, level=FAULT
                    )


def _ranges(node: torch.fx.Node, spec: Any) -> Iterator[tuple[Any, int, int, int]]:
    """(symbol, axis, least, most) for each size of the input that is a bare symbol."""
    traced, profile = value_of(node), getattr(spec, "shape", None)
    if not (isinstance(traced, torch.Tensor) and isinstance(profile, dict)):
        return
    sizes = zip(traced.shape, profile["min_shape"], profile["max_shape"], strict=False)
    if traced.dim() == len(profile["min_shape"]):
        for axis, (size, least, most) in enumerate(sizes):
            if isinstance(size, torch.SymInt) and size.node.expr.is_symbol:
                yield size.node.expr, axis, int(least), int(most)
