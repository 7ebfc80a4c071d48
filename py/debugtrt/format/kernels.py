"""An engine's kernels as plain data, and the inspector's JSON as a source of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .checking import checked, require


class KernelRow(NamedTuple):
    """One step of a built engine."""

    name: str
    kind: str | None  # TensorRT's word for it
    metadata: str  # that of the layers in it, joined


@dataclass(frozen=True)
class KernelList:
    """The `kernels` of a build's `"stage"`, in the order that the engine runs them."""

    #: "inspector", "plan", or "names" if the inspector gave no more than those.
    read_from: str | None = None
    rows: list[KernelRow] = field(default_factory=list)
    #: Why they could not be read.
    not_available: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> KernelList:
        width = len(KernelRow._fields)
        rows = [checked(KernelRow(*row[:width])) for row in data["rows"]]
        return checked(cls(data["read_from"], rows, data["not_available"]))


def from_layer_information(data: Any) -> KernelList:
    """`data` is the parsed JSON of TensorRT's engine inspector.

    Anything else raises ValueError, TypeError or LookupError.
    """
    layers = data["Layers"]
    require(type(layers) is list)
    rows = [
        KernelRow(layer, None, "")
        if type(layer) is str
        else KernelRow(layer["Name"], layer.get("LayerType"), layer.get("Metadata", ""))
        for layer in layers
    ]
    detailed = any(type(layer) is dict for layer in layers)
    return KernelList("inspector" if detailed else "names", list(map(checked, rows)))
