"""What an engine computes on the software GPU: its network, and the sizes it was built for."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate, map_arg
from torch.utils import _pytree as pytree

from ..format.announce import announce
from ..network.definition import Network
from ..network.evaluation import Evaluation, plain_torch
from ..network.layers import why_opaque
from ..network.records import NetworkTensor
from ..network.storing import from_plain, to_plain
from . import mode

# The minimum, optimum and maximum of an input's shape or, for a shape input, of its values.
Range = tuple[tuple[int, ...], ...]


class Program:
    """An engine's program. It is all in `data`, which is plain, so other processes can load it.

    ============== ====================================================================
    network        See `network.storing`.
    profiles       For each optimization profile, the `Range` of each dynamic input.
    shape_inputs   The inputs whose values are sizes.
    detailed       Whether its inspector gives each kernel's metadata.
    streams        Whether it was built with weight streaming.
    refittable     By TensorRT's name for it, the layer and option of each weight that a
                   refit replaces. None if the engine is not refittable.
    calls          The nodes whose layers can't be evaluated, and so run in PyTorch.
    ============== ====================================================================
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.network, self._tensors = from_plain(data["network"])
        self.profiles: Sequence[Mapping[str, Range]] = data["profiles"]
        self.shape_inputs: Sequence[str] = data["shape_inputs"]
        self.refittable: Mapping[str, tuple[int, str]] | None = data["refittable"]

    @classmethod
    def of(cls, interpreter: Any, is_detailed: bool) -> Program:
        """Call this while a `TRTInterpreter` still holds its network's weights."""
        ctx, settings = interpreter.ctx, interpreter.compilation_settings
        network = Network.read(ctx)
        plain, numbers = to_plain(network)
        inputs = [ctx.net.get_input(i) for i in range(ctx.net.num_inputs)]
        shape_inputs = [tensor.name for tensor in inputs if tensor.is_shape_tensor]
        named = {
            f"{layer.name} {'CONSTANT' if option == 'weights' else option.upper()}": (
                layer.index,
                option,
            )
            for layer in network.layers
            for option, value in layer.options.items()
            if isinstance(value, Tensor)
        }
        refittable = {n: at for n, at in named.items() if n in ctx.weight_refit_map}
        return cls(
            {
                "network": plain,
                "profiles": [
                    dict(_ranges(profile, network, shape_inputs))
                    for profile in interpreter.optimization_profiles or ()
                ],
                "shape_inputs": shape_inputs,
                "detailed": is_detailed,
                "streams": bool(settings.enable_weight_streaming),
                "refittable": None if settings.immutable_weights else refittable,
                "calls": list(_pytorch_calls(ctx, network, numbers)),
            }
        )

    def weight(self, name: str) -> Tensor:
        layer, option = (self.refittable or {})[name]
        found: Tensor = self.network.layers[layer].options[option]
        return found

    def refitted(self, weights: Mapping[str, Tensor]) -> Program:
        layers = [
            layer | {"options": copy.copy(layer["options"])}
            for layer in self.data["network"]["layers"]
        ]
        for name, value in weights.items():
            layer, option = (self.refittable or {})[name]
            layers[layer]["options"][option] = value
        return Program(
            self.data | {"network": self.data["network"] | {"layers": layers}}
        )

    def without_weights(self) -> Program:
        with plain_torch():
            zeros = {n: torch.zeros_like(self.weight(n)) for n in self.refittable or ()}
        return self.refitted(zeros)

    @functools.cached_property
    def aliases(self) -> dict[str, str]:
        """By output, the input whose memory TensorRT writes it into: a KV cache."""
        made_by = {t.name: self.network.producer(t) for t in self.network.outputs}
        return {
            name: cache.name
            for name, layer in made_by.items()
            if layer and layer.type == "KV_CACHE_UPDATE"
            if (cache := layer.inputs[0]) and cache in self.network.inputs
        }

    def run(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Run the network. Raises the same errors as `Network.run`."""
        calls = self.data["calls"]
        read = [self._tensors[n] for call in calls for n in call["reads"]]
        evaluation = self.network.start(inputs, also=read)
        for call in calls:
            self._give_pytorchs_value(call, evaluation)
        return self.network.finish(evaluation)

    def _give_pytorchs_value(
        self, call: dict[str, Any], evaluation: Evaluation
    ) -> None:
        def argument(item: Any) -> Any:
            if not _is_reference(item):
                return item
            value = evaluation.value(self._tensors[item["network tensor"]])
            return value.cuda() if mode.has_software_gpu else value

        _say_not_checked(call["node"], call["op"], call["reason"])
        args, kwargs = pytree.tree_map(
            argument, call["arguments"], is_leaf=_is_reference
        )
        result = operator.attrgetter(call["op"])(torch.ops)(*args, **kwargs)
        for number, value in zip(
            call["results"], pytree.tree_leaves(result), strict=False
        ):
            if number is not None:
                evaluation.give(self._tensors[number], value)


def _ranges(
    profile: Any, network: Network, shape_inputs: Sequence[str]
) -> Iterator[tuple[str, Range]]:
    for tensor in network.inputs:
        if tensor.name in shape_inputs:
            sizes = profile.get_shape_input(tensor.name)
        else:
            sizes = profile.get_shape(tensor.name) if -1 in (tensor.shape or ()) else ()
        if sizes:
            yield tensor.name, tuple(map(tuple, sizes))


def _is_reference(item: Any) -> bool:
    return isinstance(item, dict) and "network tensor" in item


def _pytorch_calls(
    ctx: Any, network: Network, numbers: Mapping[NetworkTensor, int]
) -> Iterator[dict[str, Any]]:
    for key, converted in getattr(ctx, "converted_nodes", {}).items():
        reason = next(filter(None, map(why_opaque, network.nodes[key].layers)), None)
        if reason and isinstance(converted.node.target, torch._ops.OpOverload):
            yield _call_of(key, ctx, network, numbers, reason)


def _call_of(
    key: str,
    ctx: Any,
    network: Network,
    numbers: Mapping[NetworkTensor, int],
    reason: str,
) -> dict[str, Any]:
    node = ctx.converted_nodes[key].node
    keys = {converted.node: name for name, converted in ctx.converted_nodes.items()}
    reads: list[int] = []

    def plain(item: Any) -> Any:
        if not isinstance(item, NetworkTensor):
            return item
        reads.append(numbers[item])
        return {"network tensor": numbers[item]}

    given = map_arg((node.args, node.kwargs), lambda n: network.nodes[keys[n]].result)
    results = pytree.tree_leaves(network.nodes[key].result)
    return {
        "node": key,
        "op": str(node.target),
        "reason": reason,
        "arguments": _in_builtins(map_aggregate(given, plain)),
        "reads": reads,
        "results": [numbers.get(tensor) for tensor in results],
    }


def _in_builtins(value: Any) -> Any:
    """Convert FX's own list and dict classes to the built-in ones, which a safe load accepts."""
    if isinstance(value, dict):
        return {key: _in_builtins(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_in_builtins(item) for item in value]
    return value


@functools.cache
def _say_not_checked(node: str, op: str, reason: str) -> None:
    announce(
        f"debugtrt: {node} ({op}) takes PyTorch's value and is not checked: {reason}"
    )
