"""`DEBUGTRT_STAND_IN=network`: each engine's network, called the way the engine would be."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate, map_arg
from torch.utils import _pytree as pytree
from torch_tensorrt.dynamo.conversion import _conversion

from ..nogpu.mode import STAND_IN
from .definition import Network
from .errors import UndefinedResult
from .evaluation import Evaluation
from .hook import unbuilt_context
from .layers import why_opaque
from .records import NetworkTensor

_one_conversion = threading.RLock()


@dataclass(frozen=True)
class _PyTorchCall:
    """A node whose layers can't be evaluated, in terms of the network's tensors."""

    target: Callable[..., Any]
    arguments: Any  # (args, kwargs)
    result: Any

    def give_result(self, evaluation: Evaluation) -> None:
        def value(item: Any) -> Any:
            return evaluation.value(item) if isinstance(item, NetworkTensor) else item

        args, kwargs = map_aggregate(self.arguments, value)
        values = pytree.tree_leaves(self.target(*args, **kwargs))
        for tensor, found in zip(pytree.tree_leaves(self.result), values, strict=False):
            if isinstance(tensor, NetworkTensor):
                evaluation.give(tensor, found)


class NetworkStandIn:
    def __init__(self, ctx: Any, specs: Sequence[Any], engine: Any) -> None:
        """`specs` are the engine's `Input`s, and `engine` is its runtime module."""
        self._network = Network.read(ctx)
        self._name = engine.name
        self._ranges = [_size_range(spec) for spec in specs]
        self._calls = list(_pytorch_calls(ctx, self._network, engine.name))
        # From 2.15 an engine may write into an input, through an output that it hides.
        self._aliases = dict(getattr(engine, "aliased_io", {}))
        self._shown = getattr(engine, "num_user_outputs", None)
        described = getattr(engine, "symbolic_shape_expressions", None) or {}
        self._numbers = {
            position
            for position, output in enumerate(described.get("outputs", ()))
            if output.get("is_scalar")
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> NetworkStandIn:
        return self

    def __call__(self, *inputs: Any) -> Any:
        network = self._network
        arguments = pytree.tree_leaves([call.arguments for call in self._calls])
        read = [each for each in arguments if isinstance(each, NetworkTensor)]
        evaluation = network.start(inputs, also=read)
        self._check_sizes(inputs)
        for call in self._calls:
            call.give_result(evaluation)
        outputs: list[Any] = list(network.finish(evaluation))
        by_name = {t.name: x for t, x in zip(network.inputs, inputs, strict=True)}
        for position, tensor in enumerate(network.outputs):
            if tensor.name in self._aliases:
                written = by_name[self._aliases[tensor.name][0]]
                outputs[position] = written.detach().copy_(outputs[position])
            elif position in self._numbers:
                outputs[position] = outputs[position].item()
        outputs = outputs[: self._shown]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _check_sizes(self, inputs: Sequence[Any]) -> None:
        for value, limits in zip(inputs, self._ranges, strict=False):
            if limits and not all(
                low <= size <= high
                for low, size, high in zip(
                    limits[0], value.shape, limits[1], strict=True
                )
            ):
                raise UndefinedResult(
                    f"Engine {self._name} was built for shapes from {limits[0]} to "
                    f"{limits[1]}, and would refuse {tuple(value.shape)}. Compile with a "
                    "range that covers it."
                )


def _size_range(spec: Any) -> tuple[Sequence[int], Sequence[int]] | None:
    if not isinstance(spec.shape, dict) or spec.is_shape_tensor:
        return None
    return tuple(spec.shape["min_shape"]), tuple(spec.shape["max_shape"])


def _pytorch_calls(ctx: Any, network: Network, engine: str) -> Iterator[_PyTorchCall]:
    converted = getattr(ctx, "converted_nodes", {})
    results: dict[Node, Any] = {
        record.node: network.nodes[key].result for key, record in converted.items()
    }
    for key, record in converted.items():
        node = record.node
        reason = next(filter(None, map(why_opaque, network.nodes[key].layers)), None)
        if reason and node.op == "call_function":
            print(
                f"debugtrt: in {engine}, {key} ({node.target}) takes PyTorch's value and "
                f"is not checked: {reason}",
                file=sys.stderr,
            )
            arguments = map_arg((node.args, node.kwargs), results.__getitem__)
            yield _PyTorchCall(node.target, arguments, results[node])


def with_network(
    convert: Callable[..., Any],
    module: GraphModule,
    inputs: Sequence[Any],
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, NetworkStandIn]:
    """Call `convert_module`, and give its engine and the network that it was built from."""
    with _keeping_contexts() as contexts:
        engine = convert(module, inputs, *args, **kwargs)
    # An engine from the cache was not converted.
    ctx = contexts[-1] if contexts else unbuilt_context(module, engine.settings)
    _announce()
    return engine, NetworkStandIn(ctx, inputs, engine)


@contextmanager
def _keeping_contexts() -> Iterator[list[Any]]:
    contexts: list[Any] = []
    thread = threading.get_ident()

    def keeping(*args: Any, **kwargs: Any) -> Any:
        interpreter = usual(*args, **kwargs)
        if threading.get_ident() == thread:
            # The build ends by letting go of tensors that the network points into.
            interpreter.ctx.clear_cpu_weights_reference_holder = lambda: None
            contexts.append(interpreter.ctx)
        return interpreter

    with _one_conversion:
        usual, _conversion.TRTInterpreter = _conversion.TRTInterpreter, keeping
        try:
            yield contexts
        finally:
            _conversion.TRTInterpreter = usual


@functools.cache
def _announce() -> None:
    print(
        f"debugtrt: each engine's network runs on the CPU in its place ({STAND_IN}="
        "network). The outputs are what its layers mean, not those of TensorRT's kernels.",
        file=sys.stderr,
    )
