"""Follow the model's inputs and outputs through the stages that rearrange them."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ..._hook_api import SYMBOLIC, GraphHookInfo, Phase, value_of
from .execution import own_random_state


class NoInput(Exception):
    """There is no value for a placeholder."""


class Feed:
    """The value of each placeholder of the top graph, from one stage to the next."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] | None = None
        self._constants: dict[str, torch.Tensor] = {}
        self.weights: Mapping[str, Any] = {}
        self.made_up: list[str] = []

    def follow(self, gm: GraphModule, info: GraphHookInfo) -> None:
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
            self._inputs = {node.name: self._find(node, self._inputs) for node in nodes}
        self._constants = constants_of(gm)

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

    def _find(self, node: Node, known: Mapping[str, Any]) -> Any:
        lifted = self._constants.get(node.meta.get("_lifted_buffer", ""), NoInput)
        return known.get(node.name, lifted)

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


def constants_of(gm: GraphModule) -> dict[str, torch.Tensor]:
    found = {}
    for path, part in gm.named_modules():
        nodes = (
            part.graph.find_nodes(op="get_attr")
            if isinstance(part, GraphModule)
            else ()
        )
        for node in nodes:
            try:
                value = operator.attrgetter(node.target)(part)
            except AttributeError:  # conversion deletes folded constants
                continue
            if isinstance(value, torch.Tensor):
                found[f"{path}.{node.target}".lstrip(".")] = value
    return found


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
    """Complex lowering makes an input real. An adapter later takes it as complex again."""
    traced = value_of(node)
    adapted = any(u.target is torch.ops.aten.view_as_real.default for u in node.users)
    return isinstance(traced, torch.Tensor) and not traced.is_complex() and not adapted


@dataclass(frozen=True)
class Layout:
    """Which outputs are the model's. The others are new values for what it writes to."""

    total: int
    leading: int = 0
    trailing: int = 0

    @property
    def own(self) -> range:
        return range(self.leading, self.total - self.trailing)

    def after(self, gm: GraphModule, info: GraphHookInfo, writes: int) -> Layout:
        total = len(tree_leaves(gm.graph.output_node().args))
        added = total - self.total
        if info.name == "aot_autograd" and added > 0:  # also saves values for backward
            return Layout(total, min(added, writes), added - min(added, writes))
        if info.phase is Phase.DECOMPOSITION and added > 0:
            return Layout(total, self.leading + added)
        if info.name == "module" and added < 0:
            return Layout(total)
        if info.name == "lift_mutated_buffers" and added > 0:
            return Layout(total, self.leading, added)
        return Layout(total, self.leading, self.trailing)
