"""`Network`: what a TensorRT network definition means, worked out on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import torch

from .evaluation import Evaluation, Observer, plain_torch
from .reading import DefinitionReader, diverted_log
from .records import NetworkLayer, NetworkNode, NetworkTensor
from .wiring import Wiring


class Network:
    """A reference interpreter for the network that Torch-TensorRT's converters built.

        network = Network.read(ctx)
        (output,) = network.run(torch.ones(2, 3))

    It computes what TensorRT documents each layer to mean, and runs none of TensorRT's
    kernels. It shares the conversion's weights, and outlives the conversion.
    """

    def __init__(
        self,
        inputs: Sequence[NetworkTensor],
        outputs: Sequence[NetworkTensor],
        layers: Sequence[NetworkLayer],
        nodes: Mapping[str, NetworkNode],
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.layers = tuple(layers)
        self.nodes = MappingProxyType(dict(nodes))
        self._wiring = Wiring(self.layers)

    @classmethod
    def read(cls, ctx: Any) -> Network:
        """Copy the definition out of a `ConversionContext`, after conversion."""
        net = getattr(ctx, "net", None)
        if not hasattr(net, "get_layer") or net is None:
            raise ValueError(
                "Network.read takes Torch-TensorRT's ConversionContext, such as a "
                f"TRTInterpreter's `ctx`, and got {type(ctx).__name__}."
            )
        converted = getattr(ctx, "converted_nodes", None) or {}
        with plain_torch(), diverted_log(net.builder.logger) as errors:
            reader = DefinitionReader(ctx, errors)
            layers = [reader.layer(i) for i in range(net.num_layers)]
            return cls(
                [reader.tensor(net.get_input(i)) for i in range(net.num_inputs)],
                [reader.tensor(net.get_output(i)) for i in range(net.num_outputs)],
                layers,
                {key: reader.node(node, layers) for key, node in converted.items()},
            )

    def run(self, *inputs: Any) -> tuple[torch.Tensor, ...]:
        """The network's outputs for these CPU tensors.

        Raises UndefinedResult where TensorRT would refuse or leaves the result open, and
        CannotEvaluate at a layer that only a GPU can run, such as a plugin.
        """
        return self.finish(self.start(inputs))

    def start(
        self, inputs: Sequence[Any], also: Sequence[NetworkTensor] = ()
    ) -> Evaluation:
        """The first half of `run`. Before `finish`, the tensors in `also` may be read."""
        if len(inputs) != len(self.inputs):
            names = ", ".join(tensor.name for tensor in self.inputs)
            raise ValueError(
                f"The network takes {len(self.inputs)} input(s) ({names}), and got "
                f"{len(inputs)}. Pass each as an argument of its own."
            )
        asserted = [
            t for e in self.layers if e.type == "ASSERTION" for t in e.inputs if t
        ]
        evaluation = Evaluation(self._wiring, None, [*self.outputs, *asserted, *also])
        for tensor, value in zip(self.inputs, inputs, strict=True):
            _check_input(tensor, value)
            evaluation.give(tensor, value)
        return evaluation

    def finish(self, evaluation: Evaluation) -> tuple[torch.Tensor, ...]:
        evaluation.check_assertions(self.layers)
        outputs, seen = [], set()
        for value in map(evaluation.value, self.outputs):
            # An engine's outputs never overlap, though one may be a view of another here.
            with plain_torch():
                memory = value.untyped_storage()
                outputs.append(value.clone() if memory in seen else value)
                seen.add(memory)
        return tuple(outputs)

    def evaluation(
        self, observer: Observer | None = None, unrounded: bool = False
    ) -> Evaluation:
        """An evaluation with no values yet. It keeps each value until told to forget it."""
        return Evaluation(self._wiring, observer, unrounded=unrounded)

    def producer(self, tensor: NetworkTensor) -> NetworkLayer | None:
        """The layer that computes `tensor`, or None for an input."""
        return self._wiring.producer.get(tensor)

    def is_random(self, tensor: NetworkTensor) -> bool:
        """Whether the tensor's value depends on the numbers that a random fill draws."""
        return self.producer(tensor) in self._random

    def is_constant(self, tensor: NetworkTensor) -> bool:
        """Whether the tensor depends on no input, not even its shape, and is not random."""
        layer = self.producer(tensor)
        return not (layer is None or layer in self._fed or layer in self._random)

    @functools.cached_property
    def _fed(self) -> set[NetworkLayer]:
        return self._wiring.downstream(self.inputs)

    @functools.cached_property
    def _random(self) -> set[NetworkLayer]:
        fills = {
            layer
            for layer in self.layers
            if layer.type == "FILL" and layer.options["operation"] != "LINSPACE"
        }
        drawn = [tensor for layer in fills for tensor in layer.outputs]
        return fills | self._wiring.downstream(drawn, lambda e: e.type != "SHAPE")

    def __repr__(self) -> str:
        return (
            f"<Network: {len(self.inputs)} input(s), {len(self.layers)} layer(s), "
            f"{len(self.outputs)} output(s)>"
        )


def _check_input(tensor: NetworkTensor, value: Any) -> None:
    number = (int, float) if tensor.dtype.is_floating_point else int
    if isinstance(value, number) and tensor.shape in ((), (1,)):
        return  # a symbolic size reaches an engine as a number
    if not isinstance(value, torch.Tensor):
        problem = f"must be a tensor, and is of type {type(value).__name__}"
    elif not value.is_cpu:
        problem = f"is on {value.device}. Pass a CPU tensor"
    elif value.dtype != tensor.dtype:
        problem = f"must be {tensor.dtype}, and is {value.dtype}. Cast it first"
    elif not tensor.admits(value.shape) and (value.shape, tensor.shape) != ((), (1,)):
        problem = f"must have shape {tensor.shape}, and has {tuple(value.shape)}"
    else:
        return
    raise ValueError(f"The network's input {tensor.name} {problem}.")
