"""Run an engine against its FX submodule, and narrow a difference down to one node."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only

from ..._hook_api import GraphHookInfo, first_line, value_of
from ...nogpu import mode
from .comparison import Difference, Tolerance, coarsest, difference
from .execution import Call, execute, kept, own_random_state
from .findings import Finding, about_error, about_node, finding, not_checked, place
from .steps import step_of

Engine = Callable[..., Any]
Builder = Callable[[GraphModule, Any], Engine]


def snapshot(gm: GraphModule, nodes: Sequence[Node] | None = None) -> GraphModule:
    """A copy that shares the weights, and outlives conversion's deleting them from `gm`.

    With `nodes`, the copy returns those, and computes only what they need.
    """
    graph = Graph()
    copies: dict[Node, Node] = {}
    result = graph.graph_copy(gm.graph, copies)
    graph.output(result if nodes is None else tuple(copies[node] for node in nodes))
    for node in reversed(graph.nodes) if nodes is not None else ():
        if not node.users and node.op not in ("placeholder", "output"):
            graph.erase_node(node)
    return GraphModule(gm, graph)


def why_engines_cannot_run(settings: Any) -> str | None:
    if settings.dryrun:
        return "this is a dry run"
    if mode.active is not None:
        return "there is no GPU"
    for option in ("enable_cross_compile_for_windows", "strip_engine_weights"):
        if getattr(settings, option, False):
            return f"{option} is set"
    return None


def build(gm: GraphModule, settings: Any) -> Engine:
    from torch_tensorrt.dynamo.conversion import convert_module
    from torch_tensorrt.dynamo.partitioning import construct_submodule_inputs

    settings = copy.copy(settings)  # without the hooks
    settings.lazy_engine_init = False
    settings.cache_built_engines = settings.reuse_cached_engines = False
    with own_random_state():
        specs = construct_submodule_inputs(gm)
        engine: Engine = convert_module(gm, specs, settings=settings, name="probe")
    return engine


def check_engine(
    engine: Engine,
    submodule: GraphModule,
    call: Call,
    info: GraphHookInfo,
    tolerance: Tolerance,
    builder: Builder = build,
) -> Finding | None:
    """None if `engine` gives what `submodule` gave on the inputs that reached it."""
    if call.random:
        return not_checked(info, "the engine draws random numbers of its own.")
    tolerance = _for_engines(tolerance, info.settings)
    try:
        found = _compare(engine, call.inputs, call.outputs, info.settings, tolerance)
    except Exception as error:
        return not_checked(info, f"running the engine raised {first_line(error)}")
    if found is None:
        return None

    facts: Finding = {
        "node": None,
        "source": None,
        "module": None,
        **about_error(found),
    }
    try:
        first = _first_bad_node(submodule, call, info.settings, tolerance, builder)
        detail = f"{found.text}. No part of it goes wrong when built alone"
    except Exception as error:
        first = None
        detail = f"{found.text}. The node is unknown: a part raised {first_line(error)}"
    if first is not None:
        node, at_node = first
        facts.update(about_node(step_of(node, None, True)), output=found.text)
        facts.update(about_error(at_node), rtol=found.rtol, atol=found.atol)
        facts["way_round"] = f"torch_executed_ops={{{facts['op']!r}}}"
        detail = f"{place(facts)} is the first node to differ: {at_node.text}"
    message = (
        f"Engine {info.name} (stage {info.index}) differs from its graph: {detail}."
    )
    return finding("engine_mismatch", info, message, **facts)


def _for_engines(tolerance: Tolerance, settings: Any) -> Tolerance:
    allowed = [tolerance.precision, torch.float32]
    if not settings.disable_tf32:
        allowed.append(torch.float16)  # TF32 has as many significant bits
    enabled = getattr(settings, "enabled_precisions", None) or ()
    allowed += [
        p.try_to(torch.dtype, use_default=True) or torch.bfloat16 for p in enabled
    ]
    return replace(tolerance, precision=coarsest(allowed), recast=True)


def _compare(
    engine: Engine,
    inputs: Sequence[Any],
    expected: Sequence[Any],
    settings: Any,
    tolerance: Tolerance,
) -> Difference | None:
    from torch_tensorrt.dynamo.utils import to_torch_device

    def fed(tensor: torch.Tensor) -> torch.Tensor:
        narrow = settings.truncate_double and tensor.dtype is torch.float64
        dtype = torch.float32 if narrow else tensor.dtype
        return tensor.to(to_torch_device(settings.device), dtype, copy=True)

    with torch.no_grad():
        outputs = tree_leaves(engine(*tree_map_only(torch.Tensor, fed, tuple(inputs))))
    # An engine that updates a cache in place returns that too, after the graph's outputs.
    return difference(list(expected), kept(outputs[: len(expected)]), tolerance)


def _first_bad_node(
    submodule: GraphModule,
    call: Call,
    settings: Any,
    tolerance: Tolerance,
    builder: Builder,
) -> tuple[Node, Difference] | None:
    """Bisect for a node such that the engine up to it is wrong, and up to before it right.

    Making every node an output would take one build, but would stop TensorRT fusing them.
    """
    ops = [node for node in submodule.graph.nodes if node.op == "call_function"]
    ops = [
        node for node in ops if node.target is not operator.getitem and _results(node)
    ]
    good, bad, found = 0, len(ops) + 1, None
    while bad - good > 1:
        count = (good + bad) // 2
        prefix = snapshot(submodule, _still_needed(ops[:count]))
        trace = execute(prefix, call.inputs)
        if trace.error is not None:
            raise RuntimeError(trace.error)
        engine = builder(prefix, settings)
        differs = _compare(engine, call.inputs, trace.outputs, settings, tolerance)
        if differs is None:
            good = count
        else:
            bad, found = count, (ops[count - 1], differs)
    return found


def _results(node: Node) -> list[Node]:
    """The nodes that hold the tensors which `node` gives."""
    if isinstance(value_of(node), torch.Tensor):
        return [node]
    parts = (user for user in node.users if user.target is operator.getitem)
    return [part for part in parts if isinstance(value_of(part), torch.Tensor)]


def _still_needed(ops: Sequence[Node]) -> list[Node]:
    inside = set(ops)
    results = [result for op in ops for result in _results(op)]
    return [r for r in results if not inside.issuperset(r.users)] or _results(ops[-1])
