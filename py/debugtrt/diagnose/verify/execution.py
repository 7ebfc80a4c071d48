"""Run a graph node by node, on copies of its inputs and weights, with a fixed seed."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._hook_api import first_line, value_of
from .steps import Step, live_nodes, step_of

aten = torch.ops.aten
_UNINITIALISED = (aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided)
# Options that lowering adds for the converter, and that PyTorch does not take.
_CONVERTER_OPTIONS = ("use_fp32_acc",)


@dataclass(frozen=True)
class Call:
    """What went into a submodule, and what came out."""

    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]
    random: bool


@dataclass
class Trace:
    """One run. Its tensors are its own, and in host memory."""

    graph: weakref.ref[torch.fx.Graph]
    graph_id: int
    steps: dict[str, Step] = field(default_factory=dict)  # submodules' too, as run
    returned: tuple[str | None, ...] = ()  # the node behind each output
    outputs: list[Any] = field(default_factory=list)
    aliases: dict[int, str] = field(default_factory=dict)  # output: whose memory it is
    writes: dict[str, torch.Tensor] = field(default_factory=dict)  # in place, by name
    draws: list[tuple[str, ...]] = field(default_factory=list)  # the random ops
    random: set[str] = field(default_factory=set)  # the nodes that depend on them
    calls: dict[str, Call] = field(default_factory=dict)  # by the submodule's path
    dtypes: set[torch.dtype] = field(default_factory=set)
    error: str | None = None  # why the run did not finish


class _Stuck(Exception):
    """A node could not run. Also the value of such a node, until something needs it."""


def is_engine(path: str) -> bool:
    return path.startswith("_run_on_acc")


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def kept(value: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.detach().to("cpu", copy=True), value)


def device_for(node: Node, tensor: torch.Tensor) -> torch.device:
    """Where tracing saw the value. `Input` specs and offloaded weights are elsewhere."""
    traced = getattr(value_of(node), "device", None)
    return traced if traced is not None and traced.type == "cuda" else tensor.device


def _generators() -> list[torch.Generator]:
    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus]


@contextmanager
def own_random_state() -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in _generators()]
    try:
        for generator, _ in states:
            generator.manual_seed(0)
        yield
    finally:
        for generator, state in states:
            generator.set_state(state)


def execute(
    gm: GraphModule,
    inputs: Sequence[Any],
    parts: Mapping[str, GraphModule] | None = None,
) -> Trace:
    """Run `gm` on one value for each placeholder. `parts` run in place of its submodules."""
    run = _Run(gm, parts or {})
    with own_random_state(), torch.inference_mode(False), torch.no_grad():
        try:
            run.finish(run.graph(gm, inputs, ""))
        except _Stuck as stuck:
            run.trace.error = str(stuck)
    return run.trace


class _Run:
    def __init__(self, gm: GraphModule, parts: Mapping[str, GraphModule]) -> None:
        self.trace = Trace(weakref.ref(gm.graph), id(gm.graph))
        returned = tree_leaves(gm.graph.output_node().args)
        self.trace.returned = tuple(getattr(node, "name", None) for node in returned)
        self._parts = parts
        # id of an input or a weight: (its name, itself, the copy that the graph gets)
        self._copies: dict[int, tuple[str, torch.Tensor, torch.Tensor]] = {}
        self._random_memory: set[StorageWeakRef] = set()

    def graph(self, gm: GraphModule, inputs: Sequence[Any], path: str) -> Any:
        placeholders = gm.graph.find_nodes(op="placeholder")
        if len(placeholders) != len(inputs):
            raise _Stuck(f"{path} takes {len(placeholders)} inputs, not {len(inputs)}")
        values = dict(zip(placeholders, inputs, strict=True))
        live = live_nodes(gm.graph)
        last_user = {used: n for n in gm.graph.nodes for used in n.all_input_nodes}
        for node in gm.graph.nodes:
            args, kwargs = torch.fx.map_arg(
                (node.args, node.kwargs), values.__getitem__
            )
            try:
                for leaf in tree_leaves((args, kwargs)):
                    if isinstance(leaf, _Stuck):
                        raise leaf
                if node.op == "output":
                    return args[0]
                if node.op == "placeholder":
                    values[node] = self._input(node, values[node], path)
                elif node.op == "get_attr":
                    values[node] = self._attribute(gm, node, path)
                else:
                    values[node] = self._noted(
                        gm, node, args, kwargs, path, node in live
                    )
            except Exception as error:
                if not isinstance(error, _Stuck):
                    error = _Stuck(f"{node.name} raised {first_line(error)}")
                if node in live:
                    raise error from None
                values[node] = (
                    error  # passes leave dead nodes for a later one to remove
                )
            for used in node.all_input_nodes:
                if last_user[used] is node:
                    del values[used]
        raise _Stuck("the graph has no output")

    def finish(self, result: Any) -> None:
        trace, outputs = self.trace, tree_leaves(result)
        trace.outputs = kept(outputs)
        owners = {_memory(copy): name for name, _, copy in self._copies.values()}
        for index, output in enumerate(outputs):
            memory = _memory(output)
            if memory is not None and memory in owners:
                trace.aliases[index] = owners[memory]
            if memory in self._random_memory:
                trace.random.add(trace.returned[index] or "")
        for name, _, copy in self._copies.values():
            if copy._version:
                trace.writes[name] = kept(copy)

    def _input(self, node: Node, value: Any, path: str) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if not path:
            return self._copy(f"input {node.name}", node, value)
        if is_engine(path) and getattr(value_of(node), "dtype", None) is torch.float64:
            return value.double()  # truncate_double narrows it on the way in
        return value

    def _attribute(self, gm: GraphModule, node: Node, path: str) -> Any:
        value = operator.attrgetter(str(node.target))(gm)
        if isinstance(value, torch.Tensor):
            return self._copy(f"constant {node.target}", node, value)
        return self._parts.get(_joined(path, node.target), value)

    def _copy(self, name: str, node: Node, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._copies:
            if tensor.is_meta or _is_released(node, tensor):
                raise _Stuck(f"{name} holds no data that can be read")
            copy = tensor.detach().to(device_for(node, tensor), copy=True)
            # The version counter of `.data` starts at 0.
            self._copies[id(tensor)] = (name, tensor, copy.data)
        return self._copies[id(tensor)][2]

    def _noted(
        self, gm: GraphModule, node: Node, args: Any, kwargs: Any, path: str, live: bool
    ) -> Any:
        trace = self.trace
        before = [generator.get_state() for generator in _generators()]
        value = self._call(gm, node, args, kwargs, path)
        after = [generator.get_state() for generator in _generators()]
        drew = not all(map(torch.equal, before, after))
        step, tensors = step_of(node, kept(value), live), tensors_in(value)
        trace.dtypes.update(tensor.dtype for tensor in tensors)
        if _joined(path, node.target) not in trace.calls:
            if not _unpacks_a_submodule(node):
                branch = "" if path.startswith("_run_on_") else path
                step = replace(step, branch=branch)
                trace.steps[step.key_of(node.name)] = step
            if drew:
                layouts = (f"{t.shape} {t.stride()} {t.dtype}" for t in tensors)
                trace.draws.append((node.name, step.call, *layouts))
        if trace.draws and (
            drew
            or trace.random.intersection(step.inputs)
            or self._random_memory.intersection(
                map(_memory, tensors_in((args, kwargs)))
            )
        ):
            trace.random.add(node.name)
            self._random_memory.update(filter(None, map(_memory, tensors)))
        return value

    def _call(
        self, gm: GraphModule, node: Node, args: Any, kwargs: Any, path: str
    ) -> Any:
        target: Any = node.target
        if node.op == "call_method":
            return getattr(args[0], target)(*args[1:], **kwargs)
        if node.op == "call_module":
            if target == "_guards_fn":  # export's check of the caller's arguments
                return None
            inner = _joined(path, target)
            part = (
                self._parts[inner] if inner in self._parts else gm.get_submodule(target)
            )
            if isinstance(part, GraphModule):
                return self._submodule(part, args, inner)
            if is_engine(inner):
                raise _Stuck(f"the graph behind engine {inner} is not known")
            state = {name: t.clone() for name, t in part.state_dict().items()}
            return torch.func.functional_call(part, state, tuple(args), dict(kwargs))
        if target is torch.ops.higher_order.cond:
            taken = 1 if args[0] else 2
            inner = _joined(path, getattr(node.args[taken], "target", ""))
            return self._submodule(args[taken], args[3], inner)
        if target in (aten.view.default, aten._unsafe_view.default):
            # Lowering need not keep strides: TensorRT has none.
            target = aten.reshape.default
        value = target(
            *args, **{k: kwargs[k] for k in kwargs if k not in _CONVERTER_OPTIONS}
        )
        if getattr(target, "overloadpacket", None) in _UNINITIALISED:
            value.zero_()
        return value

    def _submodule(self, part: GraphModule, args: Any, path: str) -> Any:
        inputs, draws = kept(tuple(args)), len(self.trace.draws)
        result = self.graph(part, args, path)
        outputs = kept(tuple(tree_leaves(result)))
        self.trace.calls[path] = Call(inputs, outputs, len(self.trace.draws) > draws)
        if is_engine(path):  # an engine's outputs are never views
            return tree_map_only(torch.Tensor, torch.clone, result)
        return result


def _is_released(node: Node, tensor: torch.Tensor) -> bool:
    """The compiler may empty a weight once the engine that reads it is built."""
    if node.op != "get_attr" or tensor.layout is not torch.strided or _memory(tensor):
        return False
    return "0" not in map(str, getattr(value_of(node), "shape", tensor.shape))


def _joined(path: str, name: Any) -> str:
    return f"{path}.{name}".lstrip(".")


def _unpacks_a_submodule(node: Node) -> bool:
    """The partitioner's own `getitem`s reuse the names of the model's."""
    source = node.args[0] if node.target is operator.getitem else None
    return isinstance(source, Node) and str(source.target).startswith("_run_on_")


def _memory(value: Any) -> StorageWeakRef | None:
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
        return None
    storage = value.untyped_storage()
    return StorageWeakRef(storage) if storage.nbytes() else None
