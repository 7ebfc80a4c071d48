"""What the interpreter made of each node, as kept in `ConversionContext.converted_nodes`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from torch.fx import GraphModule, Node


@dataclass
class ConvertedNode:
    """
    Attributes:
        node: The FX node.
        result: What it gave: ITensors, constants, or a sequence of them.
        layers: The indices of its layers in `ctx.net`.
        converter: The converter that ran for it, if any did.
    """

    node: Node
    result: object = None
    layers: list[int] = field(default_factory=list)
    converter: Callable[..., object] | None = None


def nested_graphs(gm: GraphModule) -> Iterator[tuple[str, GraphModule]]:
    """(path, graph) for `gm`, whose path is "", and for every graph inside it."""
    for path, part in gm.named_modules():
        if isinstance(part, GraphModule):
            yield path, part
