"""Run a graph node by node in PyTorch, with a fixed seed and without side effects."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from .analysis import is_custom, live_nodes, maybe_written, only_reads, tensors_in
from .frozen import FrozenGraph, joined
from .hook_api import arguments, branch_key, first_line, is_engine, value_of
from .operations import (
    call_op,
    generators,
    on_cpu,
    python_random_state,
    reference_mode,
    widened,
)
from .stored import CannotRun, Lender, StoredTensor, memory_of


class StopRun(Exception):
    """A callback raises this when it has seen enough."""


@dataclass(frozen=True)
class NodeValue:
    """An op that has just run. A callback must copy what it keeps: see `host_copy`."""

    node: Node
    path: str  # of its graph
    inputs: Mapping[Node, Any]
    value: Any
    live: bool  # whether anything depends on it
    drew: bool  # whether it drew random numbers
    random: bool  # whether it depends on random numbers

    @property
    def key(self) -> str:
        return branch_key(self.path, self.node.name)

    def arguments(self) -> tuple[Any, Any]:
        args, kwargs = map_arg(
            (self.node.args, self.node.kwargs), self.inputs.__getitem__
        )
        return args, kwargs


@dataclass
class Execution:
    """What a run gave. Its tensors are in host memory."""

    outputs: list[Any] = field(default_factory=list)
    # For each output that shares memory with an input or a constant, the name of that owner.
    aliases: dict[int, str] = field(default_factory=dict)
    random: set[int] = field(default_factory=set)  # outputs that depend on random ops
    writes: dict[str, torch.Tensor] = field(default_factory=dict)  # in place, by name
    # For each of those, the first node that wrote to it, and the caller's own tensor.
    writers: dict[str, tuple[Node, torch.Tensor]] = field(default_factory=dict)
    noisy: list[Node] = field(
        default_factory=list
    )  # ops that use Python's random numbers
    draws: list[tuple[str, ...]] = field(default_factory=list)  # the random ops
    entered: set[str] = field(default_factory=set)  # the paths of the graphs that ran
    dtypes: set[torch.dtype] = field(default_factory=set)
    error: str | None = None  # why the run did not finish


def host_copy(value: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.detach().to("cpu", copy=True), value)


def execute(
    graph: FrozenGraph,
    inputs: Sequence[Any],
    *,
    on_value: Callable[[NodeValue], None] | None = None,
    on_enter: Callable[[str, Sequence[Any]], None] | None = None,
    cpu: bool = False,
    wide: bool | torch.dtype = False,
    call: Callable[[Node, Any, Any], Any] = call_op,
) -> Execution:
    """Run `graph` on one value for each placeholder. No value outlives its last use.

    Args:
        on_value: Called after each op, those in submodules and branches included.
        on_enter: Called with the path and the inputs of each graph, before it runs.
        cpu: Run on the CPU, wherever the graph was traced.
        wide: Compute in float64, or at least in this dtype, whatever the graph's dtypes.
        call: Gives an op's value, from its node and its arguments.
    """
    executor = _Executor(on_value, on_enter, cpu, wide, call)
    with reference_mode(graph.under_autocast and not wide):
        try:
            executor.finish(executor.run(graph, inputs, ""))
        except CannotRun as error:
            executor.result.error = str(error)
        except StopRun:
            pass
    return executor.result


class _Executor:
    """::

    run(graph)                  for each node:
    ├── _stored()               a placeholder or a weight, not yet touched
    └── _evaluate()             an op
        ├── _call()             call_op(), or run() again for a submodule or a branch
        └── _note()             random draws, dtypes and the callback
    finish()
    """

    def __init__(
        self,
        on_value: Callable[[NodeValue], None] | None,
        on_enter: Callable[[str, Sequence[Any]], None] | None,
        cpu: bool,
        wide: bool | torch.dtype,
        call: Callable[[Node, Any, Any], Any],
    ) -> None:
        self.result = Execution()
        self._on_value, self._on_enter, self._call_op = on_value, on_enter, call
        self._cpu, self._wide = cpu, torch.float64 if wide is True else wide or None
        self._lender = Lender(cpu)
        self._random_memory: set[StorageWeakRef] = set()
        self._random_nodes: set[Node] = set()
        self._returned: list[Any] = []

    def run(self, frozen: FrozenGraph, inputs: Sequence[Any], path: str) -> Any:
        graph, placeholders = frozen.graph, frozen.placeholders
        if len(placeholders) != len(inputs):
            counts = f"{len(placeholders)} inputs, not {len(inputs)}"
            raise CannotRun(f"{path or 'the graph'} takes {counts}")
        self.result.entered.add(path)
        if self._on_enter is not None:
            self._on_enter(path, inputs)
        values = dict(zip(placeholders, inputs, strict=True))
        live, written = live_nodes(graph), maybe_written(graph)
        # Tied weights are one tensor under several nodes.
        targets = (node.target for node in written if node.op == "get_attr")
        at_risk = {id(frozen.attributes.get(str(target))) for target in targets}
        last_user = {used: n for n in graph.nodes for used in n.all_input_nodes}

        for node in graph.nodes:
            if node.op in ("placeholder", "get_attr"):
                value = values.get(node, frozen.attributes.get(str(node.target)))
                risky = node in written or id(value) in at_risk
                values[node] = self._stored(node, value, path, risky)
                continue
            try:
                used = {arg: self._load(arg, values) for arg in node.all_input_nodes}
                if node.op == "output":
                    self._returned = tree_leaves(node.args[0])
                    return map_arg(node.args[0], used.__getitem__)
                values[node] = self._evaluate(frozen, node, used, path, node in live)
            except CannotRun as error:
                if node in live:
                    raise
                values[node] = (
                    error  # passes leave dead nodes for a later one to remove
                )
            used = {}
            for arg in node.all_input_nodes:
                if last_user[arg] is node:
                    del values[arg]
            if not node.users:
                del values[node]
        raise CannotRun("the graph has no output")

    def finish(self, returned: Any) -> None:
        result = self.result
        for index, output in enumerate(tree_leaves(returned)):
            if (owner := self._lender.owner_of(output)) is not None:
                result.aliases[index] = owner
            if memory_of(output) in self._random_memory:
                result.random.add(index)
            # Copy only the outputs that share memory with an input or a constant.
            result.outputs.append(host_copy(output) if owner else on_cpu(output))
        for index, node in enumerate(self._returned):
            if isinstance(node, Node) and node in self._random_nodes:
                result.random.add(index)
        result.writes, result.writers = (
            on_cpu(self._lender.written),
            self._lender.writers,
        )

    def _stored(self, node: Node, value: Any, path: str, written: bool) -> Any:
        if node.op == "get_attr" and value is None:
            return CannotRun(f"constant {node.target} is gone")
        if not isinstance(value, torch.Tensor):
            return value
        if node.op == "get_attr":
            return StoredTensor(f"constant {node.target}", node, value, written)
        if not path:
            return StoredTensor(f"input {node.name}", node, value, written)
        if is_engine(path) and getattr(value_of(node), "dtype", None) is torch.float64:
            return value.double()  # truncate_double narrows it on the way in
        return value

    def _load(self, node: Node, values: dict[Node, Any]) -> Any:
        value = values[node]
        if isinstance(value, CannotRun):
            raise value
        if isinstance(value, StoredTensor):
            value = values[node] = self._lender.lend(value)
        return value

    def _evaluate(
        self,
        frozen: FrozenGraph,
        node: Node,
        used: Mapping[Node, Any],
        path: str,
        live: bool,
    ) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), used.__getitem__)
        inner = _graph_called(frozen, node, args)
        if inner is not None:
            target, graph, inputs = inner
            value = self.run(graph, inputs, joined(path, target))
            if is_engine(target):  # an engine's outputs are never views
                value = tree_map_only(torch.Tensor, self._unshared, value)
            self._note(node, used, value, path, live, drew=False)
            return value

        before = [generator.get_state() for generator in generators()]
        in_python = python_random_state() if is_custom(node) else None
        try:
            value = self._call(frozen, node, args, kwargs)
        except CannotRun:
            raise
        except Exception as error:
            raise CannotRun(f"{node.name} raised {first_line(error)}") from None
        if not only_reads(node):
            self._lender.note_writes(node)
        after = [generator.get_state() for generator in generators()]
        drew = not all(map(torch.equal, before, after))
        if in_python is not None and in_python != python_random_state():
            drew = True
            self.result.noisy.append(node)
        self._note(node, used, value, path, live, drew)
        return value

    def _call(self, frozen: FrozenGraph, node: Node, args: Any, kwargs: Any) -> Any:
        if self._cpu:
            args, kwargs = on_cpu((args, kwargs))
        if self._wide and only_reads(node):  # a write must reach the tensor itself
            args, kwargs = widened((args, kwargs), self._wide)
        if node.op != "call_module":
            # Higher-order ops, such as an autocast block, take their body as a module.
            args = [a.module() if isinstance(a, FrozenGraph) else a for a in args]
            return self._call_op(node, args, kwargs)
        if is_engine(str(node.target)):
            raise CannotRun(f"the graph behind engine {node.target} is not known")
        module = frozen.attributes[str(node.target)]
        state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        return torch.func.functional_call(module, state, tuple(args), dict(kwargs))

    def _unshared(self, tensor: torch.Tensor) -> torch.Tensor:
        if self._lender.owner_of(tensor) is None:
            return tensor
        return tensor.clone()

    def _note(
        self,
        node: Node,
        used: Mapping[Node, Any],
        value: Any,
        path: str,
        live: bool,
        drew: bool,
    ) -> None:
        result, tensors = self.result, tensors_in(value)
        result.dtypes.update(tensor.dtype for tensor in tensors)
        if drew:
            layouts = (f"{t.shape} {t.stride()} {t.dtype}" for t in tensors)
            result.draws.append(
                (node.name, str(node.target), arguments(node)[0], *layouts)
            )
        # Track randomness by memory too, to follow writes in place and to cross into submodules.
        memories = map(memory_of, tensors_in((list(used.values()), value)))
        random = bool(result.draws) and (
            drew
            or not self._random_nodes.isdisjoint(used)
            or not self._random_memory.isdisjoint(memories)
        )
        if random:
            self._random_nodes.add(node)
            self._random_memory.update(filter(None, map(memory_of, tensors)))
        if self._on_value is not None:
            self._on_value(NodeValue(node, path, used, value, live, drew, random))


def _graph_called(
    frozen: FrozenGraph, node: Node, args: Any
) -> tuple[str, FrozenGraph, Sequence[Any]] | None:
    """(target, graph, inputs) if the node runs a submodule, or a branch of `torch.cond`."""
    if node.op == "call_module":
        graph = frozen.attributes.get(str(node.target))
        return (
            (str(node.target), graph, args) if isinstance(graph, FrozenGraph) else None
        )
    if node.target is torch.ops.higher_order.cond:
        taken = 1 if args[0] else 2
        return str(getattr(node.args[taken], "target", "")), args[taken], args[3]
    return None
