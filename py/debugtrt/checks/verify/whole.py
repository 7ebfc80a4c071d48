"""Check a whole network against its graph, once every node has passed by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.execution import Execution, NodeValue, StopRun, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import branch_key
from ...network.definition import Network
from ...network.evaluation import Evaluation
from ...network.records import NetworkTensor
from .comparison import Difference, Tolerance
from .converters import numeric_difference, value_in
from .rounding import beyond_rounding, exact_outputs
from .ties import is_tipped


@dataclass(frozen=True)
class WrongOutput:
    index: int
    difference: Difference
    node: Node | None = None  # the output's node, if its shape or dtype is wrong
    tie: Node | None = (
        None  # the discrete op that rounding tipped, if that is the cause
    )


def network_outputs(
    network: Network, inputs: Sequence[Any]
) -> tuple[torch.Tensor, ...]:
    """Run the network on the graph's inputs. Raises the same errors as `Network.run`."""
    pairs = zip(network.inputs, inputs, strict=True)
    return network.run(*(_as_input(tensor, value) for tensor, value in pairs))


def as_scalar_if(expected: Any, actual: Any) -> Any:
    """Unwrap `actual` from shape (1,) if `expected` is a scalar.

    Converters often give a scalar that shape, which is only worth a warning.
    """
    tensors = isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor)
    is_wrapped = tensors and (expected.shape, actual.shape) == ((), (1,))
    return actual[0] if is_wrapped else actual


def check_whole(
    graph: FrozenGraph,
    network: Network,
    inputs: Sequence[Any],
    expected: Execution,
    outputs: Sequence[torch.Tensor],
    tolerance: Tolerance,
) -> WrongOutput | None:
    """The first wrong output, or None. Outputs that depend on random numbers are skipped."""
    if len(outputs) < len(expected.outputs):
        counts = f"{len(outputs)} outputs in place of {len(expected.outputs)}"
        return WrongOutput(len(outputs), Difference(counts))
    exact = exact_outputs(graph, inputs)
    # A network that updates a cache in place returns that too, after the graph's outputs.
    for index, (want, got) in enumerate(zip(expected.outputs, outputs, strict=False)):
        got = as_scalar_if(want, got)
        if index in expected.random:
            continue
        found = beyond_rounding(want, got, tolerance, exact, index)
        if found is None:
            continue
        if found.absolute is None:
            node = tree_leaves(graph.graph.output_node().args)[index]
            return WrongOutput(index, found, node if isinstance(node, Node) else None)
        return WrongOutput(index, found, tie=_tipped(graph, network, inputs, tolerance))
    return None


def _tipped(
    graph: FrozenGraph, network: Network, inputs: Sequence[Any], tolerance: Tolerance
) -> Node | None:
    """The first node at which network and graph differ, if it is a tipped discrete op."""
    evaluation = network.evaluation()
    for tensor, value in zip(network.inputs, inputs, strict=True):
        evaluation.give(tensor, value)
    found: list[Node] = []

    def compare(ran: NodeValue) -> None:
        if (
            ran.live
            and not ran.random
            and _differs(ran, network, evaluation, tolerance)
        ):
            inputs = {
                node: _as_in_pytorch(
                    value, branch_key(ran.path, node.name), network, evaluation
                )
                for node, value in ran.inputs.items()
            }
            # The node's layers have already passed their own check, so only its inputs need
            # comparing.
            found.extend([ran.node] if is_tipped(ran, inputs, {}, tolerance) else [])
            raise StopRun

    execute(graph, inputs, on_value=compare)
    return found[0] if found else None


def _differs(
    ran: NodeValue, network: Network, evaluation: Evaluation, tolerance: Tolerance
) -> bool:
    actual = _as_in_pytorch(ran.value, ran.key, network, evaluation)
    return (
        actual is not ran.value
        and numeric_difference(ran.value, actual, tolerance) is not None
    )


def _as_in_pytorch(
    value: Any, key: str, network: Network, evaluation: Evaluation
) -> Any:
    """The network's value for a node in the shape of PyTorch's, or else `value` itself."""
    converted = network.nodes.get(key)
    if converted is None or not isinstance(value, torch.Tensor):
        return value
    actual = value_in(evaluation, converted.result)
    if not isinstance(actual, torch.Tensor) or actual.numel() != value.numel():
        return value
    return actual.reshape(value.shape)


def _as_input(tensor: NetworkTensor, value: Any) -> Any:
    """Cast to the input's dtype: with `truncate_double`, the network takes float32 for float64."""
    return value.to("cpu", tensor.dtype) if isinstance(value, torch.Tensor) else value
