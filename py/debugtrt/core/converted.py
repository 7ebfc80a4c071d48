"""What the interpreter made of each node, as kept in `ConversionContext.converted_nodes`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch.fx import Graph, GraphModule, Node

from .naming import branch_key
from .tensorrt_types import is_itensor

if TYPE_CHECKING:
    from .protocols import ConversionContext


@dataclass
class ConvertedNode:
    node: Node
    #: What the node gave: an ITensor, a constant, or a sequence of them.
    result: object = None
    #: The indices of its layers in `ctx.net`.
    layers: list[int] = field(default_factory=list)
    #: The converter that ran for it, if any did.
    converter: Callable[..., object] | None = None


class ConvertedNodes(dict[str, ConvertedNode]):
    """By `branch_key`, in the order that their conversions began."""

    def __init__(self) -> None:
        super().__init__()
        self._open: list[ConvertedNode] = []  # being converted; torch.cond nests them
        self._paths: dict[Graph, str] = {}
        self._claimed = 0  # how many layers have an owner

    @contextmanager
    def add(self, ctx: ConversionContext, node: Node) -> Iterator[ConvertedNode]:
        """The block converts `node`, so the layers that it adds are that node's."""
        if self._open:  # the layers that the torch.cond has made so far are its own
            self._claim_layers(ctx)
        record = self._record_of(node)
        self._open.append(record)
        try:
            yield record
            self._claim_layers(ctx)
        except BaseException:
            self._claim_layers(ctx, failed=True)
            raise
        finally:
            self._open.pop()

    def note_converter(self, converter: Callable[..., object]) -> None:
        if self._open:
            self._open[-1].converter = converter

    def _record_of(self, node: Node) -> ConvertedNode:
        top = self._open[0].node.graph if self._open else node.graph
        if node.graph is not top and node.graph not in self._paths:
            assert top.owning_module is not None
            parts = nested_graphs(top.owning_module)
            self._paths = {part.graph: path for path, part in parts}
        key = branch_key(self._paths.get(node.graph, ""), node.name)
        if key not in self:
            self[key] = ConvertedNode(node)
        return self[key]

    def _claim_layers(
        self, ctx: ConversionContext, failed: bool = False
    ) -> list[tuple[Any, Node]]:
        """Give each layer that has no owner yet to a node, and return those pairs."""
        new = range(self._claimed, ctx.net.num_layers)
        if not new:
            return []
        self._claimed, current = new.stop, self._open[-1]
        layers = {index: ctx.net.get_layer(index) for index in new}
        owners = dict.fromkeys(new, current)
        if current.node.op == "output" and not failed:
            for index, producer in _made_for_outputs(current, layers):
                owners[index] = self._record_of(producer)
        for index, owner in owners.items():
            owner.layers.append(index)
        return [(layers[index], owner.node) for index, owner in owners.items()]


def _made_for_outputs(
    output: ConvertedNode, layers: dict[int, Any]
) -> Iterator[tuple[int, Node]]:
    """The casts and constants that the output node adds, each with the node it is for."""
    makers = {layer.get_output(0).name: index for index, layer in layers.items()}
    (values,) = output.node.args
    returned = values if isinstance(values, (tuple, list)) else (values,)
    results = output.result if isinstance(output.result, (tuple, list)) else ()
    for value, tensor in zip(returned, results, strict=False):
        if not isinstance(value, Node) or value.op == "placeholder":
            continue
        while is_itensor(tensor) and tensor.name in makers:
            index = makers.pop(tensor.name)
            yield index, value
            tensor = layers[index].get_input(0) if layers[index].num_inputs else None


def nested_graphs(gm: GraphModule, path: str = "") -> Iterator[tuple[str, GraphModule]]:
    """(path, graph) for `gm`, whose own path is `path`, and for every graph inside it."""
    # This is faster than `named_modules`, which builds a path for every leaf module.
    pending: list[tuple[str, Any]] = [(path, gm)]
    seen = set()
    while pending:
        path, part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, GraphModule):
            yield path, part
        for name, child in reversed(part._modules.items()):
            if child is not None and (child._modules or isinstance(child, GraphModule)):
                pending.append((f"{path}.{name}" if path else name, child))
