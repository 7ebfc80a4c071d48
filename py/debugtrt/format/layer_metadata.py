"""Read the origins that the fork writes into `ILayer.metadata`."""

from __future__ import annotations

import re
from urllib.parse import unquote

from ..core.layer_metadata import LayerOrigin, encode

__all__ = ["LayerOrigin", "decode", "encode"]

# TensorRT joins metadata with \x1e in its own fusions, and \x1f in a generated kernel.
SEPARATORS = "\x1e\x1f"


def decode(metadata: str) -> list[LayerOrigin]:
    """The distinct origins in a layer's, or a fused kernel's, metadata."""
    origins: dict[LayerOrigin, None] = {}
    for entry in re.split(f"[{SEPARATORS}]", metadata):
        pairs = (part.partition("=") for part in entry.split(";"))
        parts = {key: unquote(text) for key, _, text in pairs}
        if "node" in parts:
            origin = LayerOrigin(
                parts.get("module"), parts["node"], parts.get("source")
            )
            origins[origin] = None
    return list(origins)
