"""Give every TensorRT layer a name that is unique, and that leads back to its node.

Refit finds weights by name, also in cached engines that were built without any of this.
So in a refittable build the converters get `get_node_name`'s answer, and layers that hold
weights keep the name that follows from it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule, Node

from .layer_metadata import shorten
from .layer_origins import module_of
from .scope import current_scope, new_scope
from .text import printable
from .values import layer_type

if TYPE_CHECKING:
    from .protocols import CompilationSettings

# TensorRT allows 4,096 bytes, and derives tensor names by appending to layer names.
_NAME_BYTES = 3900
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[\w ]+\]")
_BOOL_WORDS = {
    "eq",
    "gt",
    "lt",
    "or",
    "xor",
    "and",
    "not",
    "ne",
    "isinf",
    "isnan",
    "any",
}
_WEIGHTED = ("CONSTANT", "CONVOLUTION", "DECONVOLUTION", "SCALE")


@contextmanager
def naming(gm: GraphModule, settings: CompilationSettings) -> Iterator[None]:
    """Name the layers that the block makes for `gm`."""
    namer = LayerNamer(gm, settings) if settings.name_layers else None
    copies = current_scope().stack_copies
    with new_scope(namer=namer, stack_copies={} if copies is None else copies):
        yield


def name_for_converter(node: Node) -> str:
    """What the converter of `node` is to build its layers' names from."""
    from torch_tensorrt.dynamo.conversion.converter_utils import get_node_name

    namer = current_scope().namer
    if namer is None:
        return str(get_node_name(node))
    if not namer.refittable:
        return namer.label(node)
    namer.given[node] = str(get_node_name(node))
    return namer.given[node]


def set_name(layer: Any, name: str) -> None:
    """Set `layer.name`. TensorRT would refuse a name that is in use, and log an error."""
    if namer := current_scope().namer:
        namer.name_provisionally(layer, name)
    else:
        layer.name = name


class LayerNamer:
    """Names the layers of one network. For each node that is converted::

    name_for_converter(node)            gives the converter `label(node)`
    set_name(layer, name)               in the converter, for most layers
        name_provisionally(layer, name) adds "#2" if the name is taken
    rename(made)                        after the converter, for all its layers
        _final_name(layer, node)        adds what the converter left out
    """

    def __init__(self, gm: GraphModule, settings: CompilationSettings) -> None:
        scope = current_scope()
        frame = scope.dynamo_frame
        self.refittable = not settings.immutable_weights
        self._is_weakly_typed = not getattr(settings, "use_explicit_typing", True)
        self.given: dict[Node, str] = {}  # to converters, where that is not the label
        self._graph = id(gm.graph)
        self._suffix = f"-[graph {frame.tag}]" if frame and frame.tag != "0/0" else ""
        self._labels: dict[Node, str] = {}
        self._in_network: set[str] = set()
        self._in_compile = {} if scope.names_in_use is None else scope.names_in_use

    def label(self, node: Node) -> str:
        if node not in self._labels:
            path = module_of(node)
            label = node.name if path is None else f"{path}/{node.name}"
            self._labels[node] = printable(label)  # TensorRT's log quotes names
        return self._labels[node]

    def name_provisionally(self, layer: Any, name: str) -> None:
        old = layer.name
        if name == old:
            return
        if not self._keeps_name(layer):
            name = _unique(name, self._in_network.__contains__)
        elif name in self._in_network:
            return  # it stays unnamed, as TensorRT would have left it
        self._in_network.discard(old)
        self._in_network.add(name)
        layer.name = name

    def rename(self, made: Iterable[tuple[Any, Node]]) -> None:
        renamed: dict[str, str] = {}
        for layer, node in made:
            if self._keeps_name(layer):
                continue
            old = layer.name
            name = self._final_name(layer, node, renamed) + self._suffix
            name = _unique(name, lambda name, old=old: self._is_taken(name, old))
            self._in_compile[name] = self._graph
            self._in_network.add(name)
            if name != old:
                layer.name = renamed[old] = name
            if self._is_weakly_typed:
                _hide_module_from_dtype_guess(layer, module_of(node) or "")

    def _is_taken(self, name: str, own: str) -> bool:
        elsewhere = self._in_compile.get(name, self._graph) != self._graph
        return elsewhere or (name != own and name in self._in_network)

    def _keeps_name(self, layer: Any) -> bool:
        return self.refittable and layer_type(layer) in _WEIGHTED

    def _final_name(self, layer: Any, node: Node, renamed: dict[str, str]) -> str:
        name: str = layer.name
        label = self.label(node)
        # A weight that is returned as it is gets a layer, but no converter names that.
        returned = node.op == "get_attr" and layer_type(layer) == "CONSTANT"
        if returned or _UNNAMED.fullmatch(name):
            return f"[{layer_type(layer)}]-[{_op_label(node)}]-[{label}]"
        if "(Unnamed" in name:  # a cast's name quotes the name that its input had
            name = _UNNAMED.sub(lambda found: renamed.get(found[0], "tensor"), name)
        if node in self.given:
            given = self.given[node]
            if name.startswith(given):
                name = label + name.removeprefix(given)
            else:
                name = name.replace(f"-[{given}", f"-[{label}", 1)
        return name if label in name else f"{name}-[{label}]"


def _hide_module_from_dtype_guess(layer: Any, path: str) -> None:
    """With weak typing, an output becomes bool if its name holds the word of such an op.

    A tensor is named after its layer, so a module called `add_and_norm` would be enough.
    """
    if not _BOOL_WORDS.isdisjoint(path.split("_")[1:-1]):
        for tensor in map(layer.get_output, range(layer.num_outputs)):
            tensor.name = tensor.name.replace(path, path.replace("_", "-"))


def _op_label(node: Node) -> str:
    if node.op == "get_attr":
        return "get_attr"
    if isinstance(node.target, torch._ops.OpOverload):
        return f"{node.target.namespace}_ops.{node.target.__name__}"
    return str(getattr(node.target, "__name__", node.target))


def _unique(name: str, is_taken: Callable[..., bool]) -> str:
    name = candidate = shorten(name, _NAME_BYTES)
    count = 1
    while is_taken(candidate):
        count += 1
        candidate = f"{name}#{count}"
    return candidate
