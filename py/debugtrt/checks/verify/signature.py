"""Follow the model's inputs and outputs through the stages that rearrange them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...graphs.frozen import FrozenGraph, freeze
from ...graphs.hook_api import SYMBOLIC, GraphHookInfo, SignatureChange, value_of
from ...graphs.operations import own_random_state
from ...graphs.wishes import is_drawn
from .invention import Domain, domain_of, invent


class NoInput(Exception):
    """There is no value for a placeholder."""


class ExampleInputs:
    """The value of each placeholder of the top graph, from one stage to the next."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] | None = None
        self.weights: Mapping[str, Any] = {}
        self.made_up: list[str] = []  # inputs that had neither a value nor a spec
        self.invented: list[str] = []  # all inputs whose values are not the user's
        self.added: list[str] = []  # inputs that the latest stage added
        self._to_invent: dict[str, Domain | None] = {}
        self._origins: dict[str, str] = {}

    def follow(
        self, gm: GraphModule, info: GraphHookInfo, constants: Mapping[str, Any]
    ) -> None:
        """Follow the inputs through a stage.

        `constants` are those of the previous stage, which this stage may have turned into inputs.
        """
        self.weights, self.added = dict(info.weights), []
        nodes = [
            n
            for n in gm.graph.find_nodes(op="placeholder")
            if n.name not in self.weights
        ]
        if self._inputs is None:
            with own_random_state():
                specs = tree_leaves(info.inputs)
                given = [getattr(x, "torch_tensor", x) for x in specs]
                domains = {
                    id(x): domain_of(s)
                    for s, x in zip(specs, given, strict=True)
                    if s is not x and is_drawn(x)
                }
                self._inputs = {node.name: self._take(node, given) for node in nodes}
            self._to_invent = {
                name: domains.get(id(value))
                for name, value in self._inputs.items()
                if isinstance(value, torch.Tensor)
                and (id(value) in domains or name in self.made_up)
            }
        elif len(nodes) == len(self._inputs):  # callers pass them by position
            values = zip(nodes, self._inputs.values(), strict=True)
            first_names = (self._origins.get(name, name) for name in self._inputs)
            self._origins = dict(zip((n.name for n in nodes), first_names, strict=True))
            self._inputs = {node.name: value for node, value in values}
        else:
            self._inputs = {
                node.name: self._inputs.get(
                    node.name,
                    constants.get(node.meta.get("_lifted_buffer", ""), NoInput),
                )
                for node in nodes
            }
            for node in nodes if info.is_pass else ():
                if self._inputs[node.name] is NoInput:
                    self._add(node)

    def origins(self, gm: GraphModule) -> list[str | None]:
        """For each placeholder, the name that its input first had. A weight has None."""
        return [
            None
            if node.name in self.weights
            else self._origins.get(node.name, node.name)
            for node in gm.graph.find_nodes(op="placeholder")
        ]

    def _add(self, node: Node) -> None:
        """Note an input that a pass added to the graph, such as a KV cache."""
        assert self._inputs is not None
        traced = value_of(node)
        if isinstance(traced, torch.Tensor):
            shape = [hint(size) for size in traced.shape]
            if NoInput in shape:
                return
            traced = torch.empty(shape, dtype=traced.dtype, device="meta")
        elif not isinstance(traced, torch.SymInt):
            return
        self._inputs[node.name], self._to_invent[node.name] = traced, None
        self.added.append(node.name)

    def values(self, gm: GraphModule, graph: FrozenGraph | None = None) -> list[Any]:
        """A value for each placeholder. `graph` is `gm` frozen, and is run to invent values."""
        if self._to_invent:
            self._invent(graph or freeze(gm), self._values(gm))
        return self._values(gm)

    def _invent(self, graph: FrozenGraph, inputs: list[Any]) -> None:
        assert self._inputs is not None
        names, to_invent = [node.name for node in graph.placeholders], self._to_invent
        wanted = {at: to_invent[n] for at, n in enumerate(names) if n in to_invent}
        found, self._to_invent = invent(graph, inputs, wanted), {}
        for at in wanted:
            # If nothing better runs, a spec's own tensor is still worth a try.
            has_values = isinstance(inputs[at], torch.Tensor) and not inputs[at].is_meta
            value = found[at] if found else inputs[at] if has_values else NoInput
            self._inputs[names[at]] = value
            self.invented += [] if value is NoInput else [names[at]]

    def _values(self, gm: GraphModule) -> list[Any]:
        known = {**(self._inputs or {}), **self.weights}
        values = []
        for node in gm.graph.find_nodes(op="placeholder"):
            value = known.get(node.name, NoInput)
            if value is NoInput:
                raise NoInput(f"there is no example value for its input {node.name}")
            values.append(as_taken_by(node, value))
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


def as_taken_by(node: Node, value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_complex() and _takes_pairs(node):
        return torch.view_as_real(value.detach().resolve_conj())
    return value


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
