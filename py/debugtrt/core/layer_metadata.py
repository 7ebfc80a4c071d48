"""The text in `ILayer.metadata`: `module=block;node=relu;source=model.py:31`.

It ships inside engines, so it holds no folder and no source text. An unknown part is left
out. When TensorRT fuses layers it joins their metadata with one of `SEPARATORS`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

# TensorRT's own fusions use the first, and the layers inside a generated kernel the second.
SEPARATORS = "\x1e\x1f"
# Three parts must fit TensorRT's limit of 4,096 bytes, terminator included.
_PART_BYTES = 1300
# Quotes and backslashes too, because the engine inspector puts the text into JSON.
_RESERVED = re.compile(r'[\x00-\x1f%;"\\]')


@dataclass(frozen=True)
class LayerOrigin:
    module: str | None
    node: str
    source: str | None


def shorten(text: str, limit: int) -> str:
    """`text` in at most `limit` bytes of UTF-8, with the middle cut out if need be."""
    if len(text) <= limit and text.isascii():
        return text
    data = text.encode(errors="replace")
    if len(data) > limit:
        half = (limit - 3) // 2
        data = data[:half] + b"..." + data[-half:]
    return data.decode(errors="ignore")


def encode(origin: LayerOrigin) -> str:
    def escape(text: str) -> str:
        return shorten(_RESERVED.sub(lambda m: f"%{ord(m[0]):02X}", text), _PART_BYTES)

    parts = vars(origin).items()
    return ";".join(f"{key}={escape(text)}" for key, text in parts if text is not None)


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
