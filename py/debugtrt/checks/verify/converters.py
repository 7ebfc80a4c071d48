"""Check each node's layers against the node, on the inputs that it has in PyTorch.

No node's inputs come from the network, so errors don't add up, and the node that differs is
the one at fault.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.analysis import is_item, tensors_in, used_items
from ...graphs.execution import NodeValue
from ...graphs.forms import form_problem, form_text
from ...graphs.hook_api import branch_key, brief
from ...graphs.operations import is_uninitialised
from ...network.definition import Network
from ...network.errors import CannotEvaluate, UndefinedResult
from ...network.evaluation import Evaluation
from ...network.records import NetworkNode, NetworkTensor
from .comparison import Difference, Tolerance, difference
from .rounding import is_rounded_node
from .ties import is_on_a_step, without_ties


@dataclass(frozen=True)
class WrongNode:
    key: str
    node: Node
    converted: NetworkNode
    difference: Difference
    not_random: bool = False


@dataclass
class NodeVerdicts:
    """The verdict on each node, by the node's key."""

    right: set[str] = field(default_factory=set)
    wrong: list[WrongNode] = field(default_factory=list)
    # Nodes that are right only if TensorRT keeps extra precision between their layers.
    risky: list[WrongNode] = field(default_factory=list)
    # Integers that are right, but held in float32.
    as_floats: list[WrongNode] = field(default_factory=list)
    # Each node that was not checked, with the reason.
    unchecked: dict[str, tuple[Node, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Result:
    """One of a node's results."""

    position: int | None  # None for a node that has just one
    expected: Any
    converted: Any


class ConverterCheck:
    """A callback for `execute`, on the graph that `network` was converted from.

    ::

        __call__(ran)
        ├── _results()          the node's results that something uses
        ├── _evaluation()       its layers, given PyTorch's values of its inputs
        ├── _compare()
        └── _second_opinion()   after a difference: is it only rounding?
    """

    def __init__(self, network: Network, tolerance: Tolerance, truncate: bool) -> None:
        self.verdicts = NodeVerdicts()
        self._network, self._tolerance, self._truncate = network, tolerance, truncate
        # Nodes whose wrong result can't be replaced by the right value, so their users can't be
        # checked.
        self._spoilt: set[Node] = set()

    def __call__(self, ran: NodeValue) -> None:
        if not self._spoilt.isdisjoint(ran.inputs) and is_item(ran.node):
            self._spoilt.add(ran.node)
        if not is_checkable(ran):
            return
        try:
            if not self._spoilt.isdisjoint(ran.inputs):
                self._pass_spoil_on(ran)
                raise CannotEvaluate("its input is wrong already")
            if ran.key not in self._network.nodes:
                raise CannotEvaluate("the conversion kept no note of its layers")
            self._check(ran, self._network.nodes[ran.key])
        except CannotEvaluate as error:
            self.verdicts.unchecked[ran.key] = ran.node, str(error).rstrip(".")

    def _pass_spoil_on(self, ran: NodeValue) -> None:
        """Mark the node as spoilt too if its result inherits a wrong dtype from its input."""
        results = (
            self._results(ran, self._network.nodes[ran.key])
            if ran.key in self._network.nodes
            else ()
        )
        if not all(map(self._is_replaceable, results)):
            self._spoilt.add(ran.node)

    def _check(self, ran: NodeValue, converted: NetworkNode) -> None:
        evaluation = self._evaluation(ran)
        for result in self._results(ran, converted):
            try:
                evaluation.check_assertions(converted.layers)
                actual = value_in(evaluation, result.converted)
            except UndefinedResult as error:
                public = "TensorRT leaves its result undefined"
                text = f"{public}. {str(error).rstrip('.')}"
                found: Difference | None = Difference(
                    text, right=brief(result.expected), public=public
                )
            else:
                found = self._compare(ran, result, actual)
            if found is None and ran.drew and not self._is_random(result):
                text = "it should draw new random numbers on each call, and draws none"
                frozen = Difference(text, public=text)
                wrong = WrongNode(ran.key, ran.node, converted, frozen, True)
            elif found is None:
                # Report only the first such node, since later ones just inherit the dtype.
                if self._is_in_floats(result) and not self.verdicts.as_floats:
                    found = Difference(
                        "they are right here, but exact only up to 2**24"
                    )
                    floats = WrongNode(ran.key, ran.node, converted, found)
                    self.verdicts.as_floats.append(floats)
                continue
            else:
                explained = self._with_cause(found, ran, converted, evaluation)
                wrong = WrongNode(ran.key, ran.node, converted, explained)
                if found.absolute is not None and self._second_opinion(
                    ran, result, actual
                ):
                    self.verdicts.risky += [wrong] if found.non_finite else []
                    continue
            self.verdicts.wrong.append(wrong)
            if not self._is_replaceable(result):
                self._spoilt.add(ran.node)
            return
        self.verdicts.right.add(ran.key)

    def _with_cause(
        self,
        found: Difference,
        ran: NodeValue,
        converted: NetworkNode,
        evaluation: Evaluation,
    ) -> Difference:
        """Add the cause to `found` if the inputs are finite but a constant of the layers is not."""
        if not found.non_finite or _overflowed(tensors_in(list(ran.inputs.values()))):
            return found
        for layer in converted.layers:
            how, dtype = "folded", _overflowed(tensors_in(list(layer.options.values())))
            if dtype is None:  # the converter may leave the folding to TensorRT
                constants = filter(self._network.is_constant, layer.outputs)
                with suppress(CannotEvaluate, UndefinedResult):
                    dtype = _overflowed(list(map(evaluation.value, constants)))
                how = "computes from the weights"
            if dtype is not None:
                cause = f"a constant that the converter {how} overflows {dtype}"
                return replace(found, text=f"{cause}: {found.text}", public=cause)
        return found

    def _results(self, ran: NodeValue, converted: NetworkNode) -> Iterator[_Result]:
        if not isinstance(ran.value, (list, tuple)):
            yield _Result(None, ran.value, converted.result)
            return
        for position, item in used_items(ran.node).items():
            picked = self._network.nodes.get(branch_key(ran.path, item.name))
            if picked is None:
                raise CannotEvaluate("the conversion kept no note of its results")
            yield _Result(position, ran.value[position], picked.result)

    def _evaluation(self, ran: NodeValue, unrounded: bool = False) -> Evaluation:
        evaluation = self._network.evaluation(unrounded=unrounded)
        for node, value in ran.inputs.items():
            source = self._network.nodes.get(branch_key(ran.path, node.name))
            tensors = tree_leaves(source.result) if source else []
            for tensor, true in zip(tensors, tree_leaves(value), strict=False):
                if isinstance(tensor, NetworkTensor):
                    try:
                        evaluation.give(tensor, true)
                    except ValueError as error:
                        raise CannotEvaluate(str(error)) from None
        return evaluation

    def _compare(
        self, ran: NodeValue, result: _Result, actual: Any
    ) -> Difference | None:
        expected = result.expected
        if not isinstance(expected, torch.Tensor) or not isinstance(
            actual, torch.Tensor
        ):
            return difference(expected, actual, self._tolerance_for(ran))
        # A constant that a converter works out itself gets its dtype where it is used.
        dtype = (
            actual.dtype
            if isinstance(result.converted, NetworkTensor)
            else expected.dtype
        )
        problem = form_problem(expected, actual.shape, dtype, self._truncate)
        wrong = form_text(actual.shape, dtype)
        other_form = Difference(
            problem or "", right=brief(expected), wrong=wrong, public=problem
        )
        if form_problem(expected, actual.shape, expected.dtype, False):
            return other_form  # the shape is wrong, so no elements correspond
        found = None
        if not (ran.drew or is_uninitialised(ran.node)):
            want, got = (
                without_ties(ran, result.position, value.reshape(expected.shape))
                for value in (expected, actual)
            )
            found = numeric_difference(want, got, self._tolerance_for(ran))
        if problem is None or (found is None and self._is_in_floats(result)):
            return found
        if found is None:
            return other_form
        return replace(found, text=f"{problem}, with {found.text}", public=problem)

    def _tolerance_for(self, ran: NodeValue) -> Tolerance:
        dtypes = {t.dtype for t in tensors_in((list(ran.inputs.values()), ran.value))}
        if not any(dtype.is_floating_point for dtype in dtypes):
            dtypes.add(torch.float32)  # an engine holds a symbolic float as float32
        return self._tolerance.for_graph(dtypes, self._truncate)

    def _second_opinion(self, ran: NodeValue, result: _Result, actual: Any) -> bool:
        """Whether a difference in values comes from rounding alone."""
        if not self._is_replaceable(result) or self._tolerance.is_set_by_user:
            return False
        if is_on_a_step(ran, actual):
            return True
        fused = value_in(self._evaluation(ran, unrounded=True), result.converted)
        if self._compare(ran, result, fused.to(actual.dtype)) is None:
            return True
        return is_rounded_node(ran, result.position, actual)

    def _is_in_floats(self, result: _Result) -> bool:
        """Whether integers are held in float32. Later nodes show if that does harm."""
        tensor, wanted = result.converted, getattr(result.expected, "dtype", None)
        is_float = isinstance(tensor, NetworkTensor) and tensor.dtype is torch.float32
        return is_float and wanted in (torch.int32, torch.int64)

    def _is_random(self, result: _Result) -> bool:
        tensor = result.converted
        return isinstance(tensor, NetworkTensor) and self._network.is_random(tensor)

    def _is_replaceable(self, result: _Result) -> bool:
        """Whether the converter's result is a tensor that can hold the right value."""
        tensor, expected = result.converted, result.expected
        return (
            isinstance(tensor, NetworkTensor)
            and isinstance(expected, torch.Tensor)
            and tensor.shape is not None
            and not form_problem(expected, tensor.shape, tensor.dtype, self._truncate)
        )


def is_checkable(ran: NodeValue) -> bool:
    """Whether the node computes something that is used. Its `getitem`s count with it."""
    unpacks = is_item(ran.node) and isinstance(ran.arguments()[0][0], (list, tuple))
    return ran.live and ran.value is not None and not unpacks


def value_in(evaluation: Evaluation, converted: Any) -> Any:
    """The value of a converter's result, which may be a constant that it worked out."""
    if isinstance(converted, NetworkTensor):
        return evaluation.value(converted)
    if isinstance(converted, (np.ndarray, np.generic)):
        return torch.from_numpy(np.array(converted))
    return converted


def numeric_difference(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance
) -> Difference | None:
    """`difference` for two tensors of one shape, whatever their dtypes."""
    if actual.is_floating_point() != expected.is_floating_point():
        if (
            not expected.is_floating_point()
        ):  # integers must be exact, however they are held
            expected, tolerance = expected.double(), Tolerance(rtol=0.0, atol=0.0)
        actual = actual.double()
    return difference(expected, actual, replace(tolerance, recast=True))


def _overflowed(tensors: Sequence[torch.Tensor]) -> str | None:
    """The dtype of the first tensor that holds NaN or infinity."""
    floats = (t for t in tensors if t.is_floating_point() and t.element_size() > 1)
    dtype = next((t.dtype for t in floats if not t.isfinite().all()), None)
    return None if dtype is None else str(dtype).removeprefix("torch.")
