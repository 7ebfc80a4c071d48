"""Map the kernels of built engines, fused or not, back to modules and source lines."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ...format.layer_metadata import LayerOrigin, decode


@dataclass(frozen=True)
class Kernel:
    """A layer of a built engine. It has no origins if TensorRT gives none."""

    engine: str
    name: str
    origins: tuple[LayerOrigin, ...]

    @property
    def modules(self) -> list[str]:
        found = (o.module for o in self.origins if o.module is not None)
        return list(dict.fromkeys(found))

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(o.source for o in self.origins if o.source))

    def __str__(self) -> str:
        places = (
            f"{o.module or '(model)'} {o.source or 'unknown'}" for o in self.origins
        )
        origins = ", ".join(dict.fromkeys(places)) or "origin unknown"
        return f"{self.engine} {self.name}: {origins}"


def list_kernels(compiled: object) -> list[Kernel]:
    """Every kernel in the engines of `compiled`, which was built with `debug=True`.

    `compiled` is a compiled module, a `MutableTorchTensorRTModule`, or a reloaded program.
    """
    kernels = []
    for name, engine in engines_in(compiled).items():
        wrapped = hasattr(engine, "get_layer_info")
        text = engine.get_layer_info() if wrapped else engine.get_engine_layer_info()
        kernels += read_inspector(name, text)
    return kernels


def engines_in(compiled: object) -> dict[str, Any]:
    """By name: runtime modules or, in a program that was exported, the bare engines."""
    found = dict(_engines(compiled_graph(compiled)))
    if not found:
        raise ValueError(
            "This module holds no TensorRT engine. Pass what torch_tensorrt.compile "
            "returned or, under torch.compile, the `info.engine` that a graph hook gets. "
            "A MutableTorchTensorRTModule has none until it is called."
        )
    return found


def compiled_graph(compiled: object) -> object:
    """The module that calls the engines, out of whatever wraps it."""
    if isinstance(compiled, torch.export.ExportedProgram):
        return compiled.module()
    # A MutableTorchTensorRTModule forwards attribute lookups to the PyTorch model, so read its own
    # dict.
    own = getattr(compiled, "__dict__", {})
    return own["gm"] if "gm" in own and "refit_state" in own else compiled


def _engines(module: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(module, torch.nn.Module):
        return
    for path, part in module.named_modules():
        if callable(getattr(type(part), "get_layer_info", None)):
            yield path or part.name, part
            continue
        for name, value in vars(part).items():
            if hasattr(value, "get_engine_layer_info"):
                yield f"{path}.{name}" if path else name, value


def read_inspector(engine: str, inspector_json: str) -> list[Kernel]:
    layers = json.loads(inspector_json, strict=False)["Layers"]
    if any(isinstance(layer, str) for layer in layers):
        raise ValueError(
            f"Engine {engine} holds layer names only. Compile with debug=True, which "
            "keeps each layer's origin in the engine."
        )
    return [
        Kernel(engine, layer["Name"], tuple(decode(layer.get("Metadata", ""))))
        for layer in layers
    ]
