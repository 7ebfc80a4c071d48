"""Map the kernels of built engines, fused or not, back to modules and source lines."""

from __future__ import annotations

import json
from dataclasses import dataclass

import torch

from .layer_metadata import LayerOrigin, decode


@dataclass(frozen=True)
class Kernel:
    """A layer of a built engine. It has no origins if TensorRT added it by itself."""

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
        origins = ", ".join(dict.fromkeys(places)) or "added by TensorRT"
        return f"{self.engine} {self.name}: {origins}"


def list_kernels(compiled: torch.nn.Module) -> list[Kernel]:
    """Every kernel in the engines of `compiled`, which was built with `debug=True`."""
    engines = [
        (path, part)
        for path, part in compiled.named_modules()
        if callable(getattr(type(part), "get_layer_info", None))
    ]
    if not engines:
        raise ValueError(
            "This module holds no TensorRT engine. Pass what torch_tensorrt.compile "
            "returned or, under torch.compile, the `info.engine` that a graph hook gets."
        )
    return [
        kernel
        for path, part in engines
        for kernel in read_inspector(path or part.name, part.get_layer_info())
    ]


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
