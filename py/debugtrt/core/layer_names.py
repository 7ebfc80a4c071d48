"""Give every TensorRT layer a name that is unique, and that leads back to its node.

Refit finds weights by name, also in cached engines that were built without any of this.
So in a refittable build the converters get `get_node_name`'s answer, and layers that hold
weights keep the name that follows from it. A converter may name a weight after one of its
input tensors, so the other layers are renamed only once the network is complete.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule, Node

from . import origin
from .converted import ConvertedNodes
from .layer_metadata import LayerOrigin, encode, shorten
from .scope import ScopedVar, new_scope
from .tensorrt_types import layer_type
from .text import printable
from .tracing import STACK_COPIES

if TYPE_CHECKING:
    from .protocols import CompilationSettings, ConversionContext

# TensorRT allows 4,096 bytes, and derives tensor names by appending to layer names.
_NAME_BYTES = 3900
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[\w ]+\]")
_BOOL_OP = re.compile(r"_(eq|gt|lt|or|xor|and|not|ne|isinf|isnan|any)_")
_WEIGHTED = ("CONSTANT", "CONVOLUTION", "DECONVOLUTION", "SCALE")

# The layer names used so far in the compile, each with the id of its graph.
_NAMES_IN_USE: ScopedVar[dict[str, int] | None] = ScopedVar(None)
# Set during a conversion. It can't be on `ctx`, which `set_layer_name` is not given.
_NAMER: ScopedVar[LayerNamer | None] = ScopedVar(None)


def share_names_between_engines() -> None:
    """Keep layer names unique across all the engines that the calling function builds."""
    _NAMES_IN_USE.set({})
    STACK_COPIES.set({})


@contextmanager
def naming(gm: GraphModule, ctx: ConversionContext) -> Iterator[None]:
    """Name and tag the layers that the block makes for `gm`."""
    with new_scope():
        if STACK_COPIES.get() is None:
            STACK_COPIES.set({})
        _NAMER.set(None)
        if not ctx.compilation_settings.name_layers:
            yield
            return
        namer = LayerNamer(gm, ctx.compilation_settings)
        _NAMER.set(namer)
        nodes = ctx.converted_nodes = _NamedNodes(namer)
        yield
        namer.rename(nodes.postponed)


class _NamedNodes(ConvertedNodes):
    def __init__(self, namer: LayerNamer) -> None:
        super().__init__()
        self._namer = namer
        self.postponed: list[tuple[Any, Node]] = []

    def _claim_layers(
        self, ctx: ConversionContext, failed: bool = False
    ) -> list[tuple[Any, Node]]:
        made = super()._claim_layers(ctx, failed)
        tag_layers(made, outermost=self._open[0].node)
        if self._namer.refittable:
            self.postponed += (m for m in made if layer_type(m[0]) not in _WEIGHTED)
        elif not failed:  # TensorRT's log has quoted the names of a failed node
            self._namer.rename(made)
        return made


def tag_layers(made: Iterable[tuple[Any, Node]], outermost: Node) -> None:
    """`outermost` is the node being converted or, inside a branch, its torch.cond."""
    texts: dict[Node, str] = {}
    for layer, node in made:
        if node not in texts:
            module, source = module_of(node), origin.source_of(node)
            if module is None and node.graph is not outermost.graph:
                module = origin.module_path(outermost)
            place = LayerOrigin(module, node.name, str(source) if source else None)
            texts[node] = encode(place)
        layer.metadata = texts[node]


def module_of(node: Node) -> str | None:
    """The module that ran `node` or, for a weight, the module that holds it."""
    module = origin.module_path(node)
    if module is None and node.op == "get_attr" and "from_node" in node.meta:
        holder, _, name = str(node.target).rpartition(".")
        # Tracers and passes put their own constants on the top module, under such names.
        made_up = not holder and name.startswith(("_", "lifted_tensor"))
        return None if made_up else holder
    return module


def name_for_converter(node: Node) -> str:
    """What the converter of `node` is to build its layers' names from."""
    from torch_tensorrt.dynamo.conversion.converter_utils import get_node_name

    namer = _NAMER.get()
    if namer is None:
        return str(get_node_name(node))
    if not namer.refittable:
        return namer.label(node)
    namer.given[node] = str(get_node_name(node))
    return namer.given[node]


def set_name(layer: Any, name: str) -> None:
    """Set `layer.name`. TensorRT would refuse a name that is in use, and log an error."""
    if namer := _NAMER.get():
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
        in_use = _NAMES_IN_USE.get()
        # Under torch.compile, each graph after the first has Dynamo's id in its names.
        tag = str(torch._guards.CompileContext.current_compile_id() or "0/0")
        self.refittable = not settings.immutable_weights
        self._is_weakly_typed = not getattr(settings, "use_explicit_typing", True)
        # The name that each node's converter was given, if that is not the node's label.
        self.given: dict[Node, str] = {}
        self._graph = id(gm.graph)
        self._suffix = "" if tag == "0/0" else f"-[graph {tag}]"
        self._labels: dict[Node, str] = {}
        self._in_network: set[str] = set()
        self._in_compile = {} if in_use is None else in_use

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
        if not self.refittable:
            name = _unique(name, self._in_network.__contains__)
        elif name in self._in_network:
            return  # it stays unnamed, as TensorRT would have left it
        self._in_network.discard(old)
        self._in_network.add(name)
        layer.name = name

    def rename(self, made: Iterable[tuple[Any, Node]]) -> None:
        renamed: dict[str, str] = {}
        for layer, node in made:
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

    def _final_name(self, layer: Any, node: Node, renamed: dict[str, str]) -> str:
        name: str = layer.name
        label = self.label(node)
        # A weight that is returned as it is gets a layer, which no converter names.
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
    if _BOOL_OP.search(path):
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
