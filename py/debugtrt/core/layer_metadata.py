"""The text in `ILayer.metadata`: `module=block;node=relu;source=model.py:31`.

It ships inside engines, so it holds no folder and no source text. An unknown part is left
out. When TensorRT fuses layers it joins their metadata with the character 0x1E or 0x1F.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

# Three parts must fit TensorRT's limit of 4,096 bytes, terminator included.
_PART_BYTES = 1300
# Quotes and backslashes are escaped too, because the engine inspector writes JSON.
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
