"""Follow the model's inputs and outputs through the stages that rearrange them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...graphs.hook_api import SYMBOLIC, GraphHookInfo, SignatureChange, value_of
from ...graphs.operations import own_random_state


class NoInput(Exception):
    """There is no value for a placeholder."""


class ExampleInputs:
    """The value of each placeholder of the top graph, from one stage to the next."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] | None = None
        self.weights: Mapping[str, Any] = {}
        self.made_up: list[str] = []

    def follow(
        self, gm: GraphModule, info: GraphHookInfo, constants: Mapping[str, Any]
    ) -> None:
        """`constants` are those of the stage before, which this one may have made inputs."""
        self.weights = dict(info.weights)
        nodes = [
            n
            for n in gm.graph.find_nodes(op="placeholder")
            if n.name not in self.weights
        ]
        if self._inputs is None:
            with own_random_state():
                given = [
                    getattr(x, "torch_tensor", x) for x in tree_leaves(info.inputs)
                ]
                self._inputs = {node.name: self._take(node, given) for node in nodes}
        elif len(nodes) == len(self._inputs):  # callers pass them by position
            values = zip(nodes, self._inputs.values(), strict=True)
            self._inputs = {node.name: value for node, value in values}
        else:
            self._inputs = {
                node.name: self._inputs.get(
                    node.name,
                    constants.get(node.meta.get("_lifted_buffer", ""), NoInput),
                )
                for node in nodes
            }

    def values(self, gm: GraphModule) -> list[Any]:
        known = {**(self._inputs or {}), **self.weights}
        values = []
        for node in gm.graph.find_nodes(op="placeholder"):
            value = known.get(node.name, NoInput)
            if value is NoInput:
                raise NoInput(f"there is no example value for its input {node.name}")
            if (
                _takes_pairs(node)
                and isinstance(value, torch.Tensor)
                and value.is_complex()
            ):
                value = torch.view_as_real(value.detach().resolve_conj())
            values.append(value)
        return values

    def _take(self, node: Node, given: list[Any]) -> Any:
        """The first of `given` that fits. Keyword inputs may come in any order."""
        traced = value_of(node)
        for index, value in enumerate(given):
            if not _fits(value, traced):
                continue
            del given[index]
            if isinstance(traced, torch.Tensor):
                return value
            if isinstance(traced, SYMBOLIC) and isinstance(value, torch.Tensor):
                return value.item()  # the compiler wraps numbers
            return hint(value) if isinstance(traced, SYMBOLIC) else traced
        if not isinstance(traced, torch.Tensor):
            return hint(traced)
        shape = [hint(size) for size in traced.shape]
        if NoInput in shape:
            return NoInput
        self.made_up.append(node.name)
        return torch.rand(shape).to(traced.dtype)


def hint(value: Any) -> Any:
    """The example value of a symbol, read without adding a guard."""
    if not isinstance(value, SYMBOLIC):
        return value
    return NoInput if value.node.hint is None else value.node.hint


def _fits(value: Any, traced: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return not isinstance(traced, torch.Tensor)
    if isinstance(value, FakeTensor) or value.is_meta:
        return False
    if not isinstance(traced, torch.Tensor):
        return value.dim() == 0 and traced is not None
    return (value.dtype, value.dim()) == (traced.dtype, traced.dim()) and all(
        isinstance(wanted, torch.SymInt) or wanted == size
        for wanted, size in zip(traced.shape, value.shape, strict=True)
    )


def _takes_pairs(node: Node) -> bool:
    """Whether complex lowering has made this input real, and no adapter undoes that yet."""
    traced = value_of(node)
    adapted = any(u.target is torch.ops.aten.view_as_real.default for u in node.users)
    return isinstance(traced, torch.Tensor) and not traced.is_complex() and not adapted


@dataclass(frozen=True)
class OutputRoles:
    """Which outputs are the model's. The others are new values for what it writes to."""

    total: int
    leading: int = 0
    trailing: int = 0

    @property
    def own(self) -> range:
        return range(self.leading, self.total - self.trailing)

    def after(self, gm: GraphModule, info: GraphHookInfo, writes: int) -> OutputRoles:
        """The roles after this stage, for a graph that updated `writes` tensors before it."""
        total = len(tree_leaves(gm.graph.output_node().args))
        added, change = total - self.total, info.changes_signature
        if change is SignatureChange.AUTOGRAD and added > 0:
            return OutputRoles(total, min(added, writes), added - min(added, writes))
        if change is SignatureChange.FUNCTIONALIZED and added > 0:
            return OutputRoles(total, self.leading + added)
        if change is SignatureChange.UNLIFTED and added < 0:
            return OutputRoles(total)
        if change is SignatureChange.BUFFERS_LIFTED and added > 0:
            return OutputRoles(total, self.leading, added)
        return OutputRoles(total, self.leading, self.trailing)
