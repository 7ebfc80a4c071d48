"""Give every TensorRT layer a unique name, and metadata, that lead back to its node.

The interpreter calls in at four points::

    with naming_layers(interpreter):        # once per network
        name = converter_name(node)         # what the converter builds its names from
        with layers_of(node):
            name_layer(layer, name)         # in the converter; steps round a collision
        # here the node's new layers get their final names and their metadata

Refit finds weights by name, also in engines from the cache that were built without any of
this. So in a refittable build the converters get `get_node_name`'s answer, and layers that
hold weights keep the name that follows from it.
"""

from __future__ import annotations

import copy
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from . import layer_metadata
from .converted import ConvertedNode, nested_graphs
from .naming import branch_key
from .origin import DYNAMO_FRAME, module_path, source_of
from .scope import Slot
from .tracing import RecoveredStack

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")

# TensorRT allows 4,096 bytes, and derives tensor names by appending to layer names.
_NAME_BYTES = 3900
_UNNAMED = re.compile(r"\(Unnamed Layer\* \d+\) \[[\w ]+\]")
_WEIGHTED = ("CONSTANT", "CONVOLUTION", "DECONVOLUTION", "SCALE")


@dataclass
class _CompileNames:
    """What the networks of one compile share."""

    owners: dict[str, int] = field(default_factory=dict)  # name -> id of its graph
    stacks: dict[int, tuple[Any, Any]] = field(default_factory=dict)  # scratch copies


_COMPILE: Slot[_CompileNames] = Slot("compile_names")
_NETWORK: Slot[Network] = Slot("network")
_STACKS: Slot[dict[int, tuple[Any, Any]]] = Slot("scratch_stacks")
# Told of each network when its last node is converted, or one fails (False).
NETWORK_LISTENER: Slot[Callable[[Network, bool], None]] = Slot("network_listener")


def start_naming() -> None:
    """Keep layer names unique over all the networks built in the current scope."""
    _COMPILE.set_for_scope(_CompileNames())


@contextmanager
def naming_layers(interpreter: Any) -> Iterator[None]:
    network = Network(interpreter, _COMPILE.get() or _CompileNames())
    listener = NETWORK_LISTENER.get()
    complete = False
    try:
        with _NETWORK.set_to(network):
            yield
        complete = True
    finally:
        if listener:
            listener(network, complete)


def converter_name(node: torch.fx.Node) -> str:
    network = _NETWORK.get()
    return network.converter_name(node) if network else _label(node)


@contextmanager
def layers_of(node: torch.fx.Node) -> Iterator[None]:
    network = _NETWORK.get()
    if network is None:
        yield
        return
    network.claim_new_layers()  # a torch.cond's own, made before this node of a branch
    network.converting.append(node)
    network.record_of(node)
    try:
        yield
        network.claim_new_layers()
    except BaseException:
        network.claim_new_layers(rename=False)  # TensorRT's log has the present names
        raise
    finally:
        network.converting.pop()


def note_result(node: torch.fx.Node, result: object) -> None:
    if network := _NETWORK.get():
        network.record_of(node).result = result


def note_converter(converter: Callable[..., object]) -> None:
    if (network := _NETWORK.get()) and network.converting:
        network.record_of(network.converting[-1]).converter = converter


def name_layer(layer: Any, name: str) -> None:
    """Set `layer.name`. TensorRT would refuse a name that is in use, and log an error."""
    network = _NETWORK.get()
    if network is None or not network.enabled:
        layer.name = name
    elif layer.name != name:
        network.name_provisionally(layer, name)


def scratch_stack(stack: Any) -> Any:
    """A copy of an `nn_module_stack` for `get_node_name`, which may pop from it.

    Nodes share stacks, so one node's pop changes the next one's name. Weight names depend
    on that, so when they are wanted the copies are shared in the same way.
    """
    if not stack or isinstance(stack, RecoveredStack):
        return None
    shared = _STACKS.get()
    if shared is None:
        return copy.copy(stack)
    return shared.setdefault(id(stack), (stack, copy.copy(stack)))[1]


def note_cached_engine() -> None:
    _LOGGER.info("A cached engine keeps the layer names of the compile that built it")


def _label(node: torch.fx.Node) -> str:
    path = module_path(node)
    return node.name if path is None else f"{path}/{node.name}"


def _op_label(node: torch.fx.Node) -> str:
    if isinstance(node.target, torch._ops.OpOverload):
        return f"{node.target.namespace}_ops.{node.target.__name__}"
    return str(getattr(node.target, "__name__", node.target))


class Network:
    """Names the layers of one `INetworkDefinition` and remembers whose they are."""

    def __init__(self, interpreter: Any, compile_names: _CompileNames) -> None:
        settings = interpreter.ctx.compilation_settings
        frame = DYNAMO_FRAME.get()
        self.ctx = interpreter.ctx
        self.net = interpreter.ctx.net
        self._paths = {p.graph: path for path, p in nested_graphs(interpreter.module)}
        self.module = interpreter.module
        self.enabled: bool = settings.name_layers
        self.converting: list[torch.fx.Node] = []  # a cond, then its branch's node
        self.owners: list[torch.fx.Node] = []  # by layer index
        self._interpreter = interpreter
        self._refittable = not settings.immutable_weights
        self._compile = compile_names
        self._suffix = f"-[graph {frame.tag}]" if frame and frame.tag != "0/0" else ""
        self._given: dict[torch.fx.Node, str] = {}
        self._taken: set[str] = set()

    def key_of(self, node: torch.fx.Node) -> str:
        return branch_key(self._paths.get(node.graph, ""), node.name)

    def record_of(self, node: torch.fx.Node) -> ConvertedNode:
        records: dict[str, ConvertedNode] = self.ctx.converted_nodes
        return records.setdefault(self.key_of(node), ConvertedNode(node))

    def converter_name(self, node: torch.fx.Node) -> str:
        if self.enabled and not self._refittable:
            return _label(node)
        from torch_tensorrt.dynamo.conversion.converter_utils import get_node_name

        with _STACKS.set_to(self._compile.stacks):
            self._given[node] = get_node_name(node)
        return self._given[node]

    def name_provisionally(self, layer: Any, name: str) -> None:
        if not self._keeps_name(layer):
            name = self._unique(name, self._taken.__contains__)
        elif name in self._taken:
            return  # unnamed, as TensorRT would have left it
        self._taken.discard(layer.name)
        self._taken.add(name)
        layer.name = name

    def claim_new_layers(self, rename: bool = True) -> None:
        if not self.converting:
            return
        renamed: dict[str, str] = {}
        for index in range(len(self.owners), self.net.num_layers):
            layer = self.net.get_layer(index)
            node = self._owner_of(index)
            self.owners.append(node)
            self.record_of(node).layers.append(index)
            if not self.enabled:
                continue
            source, module = source_of(node), module_path(node)
            if module is None and len(self.converting) > 1:  # a branch is its cond's
                module = module_path(self.converting[0])
            layer.metadata = layer_metadata.encode(
                layer_metadata.LayerOrigin(
                    module, node.name, str(source) if source else None
                )
            )
            if rename and not self._keeps_name(layer):
                self._name_finally(layer, node, renamed)

    def _owner_of(self, index: int) -> torch.fx.Node:
        """The node being converted; on the way out, the node whose value the layer gives."""
        node = self.converting[-1]
        if node.op != "output":
            return node
        producer = self._cast_from(index, node) or self._returned_as(index, node)
        return node if producer is None or producer.op == "placeholder" else producer

    def _cast_from(self, index: int, output: torch.fx.Node) -> torch.fx.Node | None:
        layer = self.net.get_layer(index)
        if layer.num_inputs:
            tensor = layer.get_input(0).name
            for producer in output.all_input_nodes:
                if getattr(self._interpreter.env.get(producer), "name", "") == tensor:
                    return producer
        return None

    def _returned_as(self, index: int, output: torch.fx.Node) -> torch.fx.Node | None:
        """A constant that is returned gets its layer only at the output node."""
        tensor = self.net.get_layer(index).get_output(0).name
        for later in map(self.net.get_layer, range(index + 1, self.net.num_layers)):
            if later.num_inputs and later.get_input(0).name == tensor:
                tensor = later.get_output(0).name
        (values,) = output.args
        returned = values if isinstance(values, (tuple, list)) else (values,)
        value = {f"output{i}": value for i, value in enumerate(returned)}.get(tensor)
        return value if isinstance(value, torch.fx.Node) else None

    def _keeps_name(self, layer: Any) -> bool:
        return self._refittable and layer.type.name in _WEIGHTED

    def _name_finally(
        self, layer: Any, node: torch.fx.Node, renamed: dict[str, str]
    ) -> None:
        old, label = layer.name, _label(node)
        if _UNNAMED.fullmatch(old):
            name = f"[{layer.type.name}]-[{_op_label(node)}]-[{label}]"
        else:  # a cast's name quotes the name that its input had
            name = _UNNAMED.sub(lambda found: renamed.get(found[0], "tensor"), old)
            if node in self._given:
                given = rf"(^|-\[){re.escape(self._given[node])}"
                name = re.sub(given, lambda found: found[1] + label, name, count=1)
            if label not in name:
                name = f"{name}-[{label}]"

        graph, owners = id(self.module.graph), self._compile.owners
        name = self._unique(
            name + self._suffix,
            lambda n: (n != old and n in self._taken) or owners.get(n, graph) != graph,
        )
        owners[name] = graph
        self._taken.add(name)
        if name != old:
            layer.name = renamed[old] = name

    @staticmethod
    def _unique(name: str, in_use: Callable[[str], bool]) -> str:
        name = candidate = layer_metadata.shorten(name, _NAME_BYTES)
        count = 1
        while in_use(candidate):
            count += 1
            candidate = f"{name}#{count}"
        return candidate
