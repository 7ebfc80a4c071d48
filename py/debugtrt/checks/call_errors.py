"""Explain what a compiled or loaded module raises when it is called."""

from __future__ import annotations

import atexit
import functools
import linecache
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ..format.findings import Facts, Finding, Place
from ..format.from_core import layer_metadata
from ..graphs.calls import Call, CallWatch, ended_the_program
from ..graphs.hook_api import GraphHookInfo, Phase, first_line, is_engine, value_of
from ..graphs.node_facts import about_line, about_node, about_stage
from ..record.causes.frames import is_users
from ..record.kernels import kernels_of
from ..record.titles import line_at, line_of_call

_MOST_REFUSALS = 20  # the most refused calls to report for one module
# The module in which torch.export defines its check of a call's arguments.
_CHECK_OF_ARGUMENTS = "torch.export._unlift"
_SAME_ARGUMENTS = (
    "Pass the arguments that the model was compiled with, each by position or by keyword as in "
    "the example. For other arguments, compile it again."
)
_UNBOUNDED = 1 << 62


@dataclass(frozen=True)
class Accepted:
    """What an engine or a module takes as one input."""

    dtype: torch.dtype
    least: tuple[int, ...]
    most: tuple[int, ...]

    def __str__(self) -> str:
        sizes = (
            _span(low, high) for low, high in zip(self.least, self.most, strict=True)
        )
        return f"[{', '.join(sizes)}] {_short(self.dtype)}"

    def fits_shape(self, value: torch.Tensor) -> bool:
        sizes = zip(self.least, value.shape, self.most, strict=False)
        same_rank = value.dim() == len(self.least)
        return same_rank and all(low <= size <= high for low, size, high in sizes)


class ExplainCalls:
    """A graph hook. Its findings come after the compile, through the module's `CallWatch`."""

    read_only = True
    uses_code = False

    def __init__(self) -> None:
        # The inputs that each engine accepts, by compile id and then by the engine's path.
        self._engines: dict[int, dict[str, list[Accepted | None]]] = {}

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        engines = self._engines.setdefault(info.compile_id, {})
        if info.is_build and info.error is None:
            engines[info.graph_path] = list(map(_from_spec, info.inputs))
        if info.error is not None or info.phase is Phase.COMPILED:
            del self._engines[info.compile_id]
        if info.phase is Phase.COMPILED and info.error is None and engines:
            explain_calls(gm, engines, about_stage(info))


def explain_calls(
    gm: GraphModule, engines: Mapping[str, Sequence[Accepted | None]], at: Place
) -> CallWatch:
    """Watch the calls of `gm` for errors.

    A refused call is always reported. Any other error is reported only if it ends the program.
    """
    watch, refusals = CallWatch.on(gm), set[str]()

    def explain(call: Call, error: Exception) -> None:
        line = line_of_call()
        found, caller = (
            _refusal(call, error, engines)
            or _bad_arguments(call, error)
            or _failure(error),
            about_line(line),
        )
        facts: Facts = {"call": call.number}
        if found.place.node and caller.code:
            facts["caller"] = caller.code
        found = replace(
            found.with_facts(facts),
            message=f"{call.title(line)} {found}",
            place=at | (found.place if found.place.node else caller),
        )
        key = f"{line} {found.facts.get('input')}"
        if found.kind != "call_refused":
            report_if_uncaught(error, found, watch.report)
            return
        # Mark the error as explained, so that it is not reported again at exit.
        report_if_uncaught(error, found, lambda _: None)
        if key not in refusals and len(refusals) < _MOST_REFUSALS:
            refusals.add(key)
            watch.report(found)

    watch.on_error.append(explain)
    return watch


_UNCAUGHT = "_debugtrt_report"


def report_if_uncaught(
    error: Exception, found: Finding, report: Callable[[Finding], None]
) -> None:
    """Report `found` at exit, but only if `error` is what ended the program."""
    _at_exit()
    with suppress(AttributeError):
        setattr(error, _UNCAUGHT, _Report(functools.partial(report, found)))


@dataclass(frozen=True)
class _Report:
    """A pending report that is kept on an exception.

    A process pool may pickle the exception, so the report pickles as a plain False.
    """

    send: Callable[[], None]

    def __reduce__(self) -> Any:
        return bool, ()


@functools.cache
def _at_exit() -> None:
    atexit.register(_send_report)


def _send_report() -> None:
    if found := next(_reports(), None):
        found.send()


def _reports() -> Iterator[_Report]:
    return filter(
        None, (getattr(error, _UNCAUGHT, None) for error in ended_the_program())
    )


def unexplained_ending() -> Finding | None:
    """At exit, a finding for an uncaught error that no watched call has explained.

    The error must come from Torch-TensorRT, or from a compiled module's check of its arguments.
    """
    error = next(ended_the_program(), None)
    if not isinstance(error, Exception) or any(_reports()):
        return None
    line, entry = None, None
    for frame, number in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if is_users(code.co_filename):
            line, entry = line_at(code.co_filename, number), None
        elif module == _CHECK_OF_ARGUMENTS:
            entry = entry or module
        elif module.startswith("torch_tensorrt.") and code.co_name != "wrapper":
            entry = entry or code.co_name
    if entry is None:
        return None
    at, facts = f"({line or 'line unknown'})", Facts()
    if entry != _CHECK_OF_ARGUMENTS:
        message = f"torch_tensorrt.{entry} {at} fails with {first_line(error)}"
    else:
        message = f"A call {at} fails before the model starts, with {first_line(error)}"
        facts["way_round"] = _SAME_ARGUMENTS
    return Finding("call_failed", message, place=about_line(line), facts=facts)


def _refusal(
    call: Call, error: Exception, engines: Mapping[str, Sequence[Accepted | None]]
) -> Finding | None:
    """A finding if an engine, or the module's own argument check, refused a shape or dtype."""
    node, given = _running(call, error)
    if node is not None and node.op == "call_module" and node.target in engines:
        who, makers = f"engine {node.target}", list(node.args)
        taken = engines[str(node.target)]
    elif node is None or node.target == "_guards_fn" or "engine" in str(node.target):
        who, makers = "the model", [*call.module.graph.find_nodes(op="placeholder")]
        taken = [_from_traced(value_of(n)) for n in makers if isinstance(n, Node)]
        try:
            given = call.flat_inputs()
        except (TypeError, ValueError, LookupError):
            return None
    else:
        return None
    for maker, value, accepted in zip(makers, given, taken, strict=False):
        if not (
            accepted and isinstance(value, torch.Tensor) and isinstance(maker, Node)
        ):
            continue
        if value.dtype is not accepted.dtype or not accepted.fits_shape(value):
            return _about_refusal(
                call, who, maker, value, accepted, is_loaded=not engines
            )
    return None


def _bad_arguments(call: Call, error: Exception) -> Finding | None:
    """A finding if the call's arguments don't match the example's, or one is on the CPU."""
    try:
        given = call.flat_inputs()
    except (TypeError, ValueError, LookupError):
        message = f"fails before the model starts, with {first_line(error)}"
        return Finding("call_failed", message, facts={"way_round": _SAME_ARGUMENTS})
    nodes = call.module.graph.find_nodes(op="placeholder")
    for node, value in zip(nodes, given, strict=False):
        is_left = getattr(value_of(node), "is_cuda", False) and getattr(
            value, "is_cpu", False
        )
        if is_left and "device" in str(error):
            message = (
                f"is refused: the input {node.name} is on the CPU, and not on cuda."
            )
            facts = {"input": node.name, "way_round": f"Pass {node.name}.cuda()."}
            return Finding("call_refused", message, facts=facts)
    return None


def _about_refusal(
    call: Call,
    who: str,
    maker: Node,
    value: torch.Tensor,
    accepted: Accepted,
    is_loaded: bool,
) -> Finding:
    got = f"{list(value.shape)} {_short(value.dtype)}"
    if maker.op == "placeholder":
        at, subject = Place(), f"the input {maker.name}"
        cure = _cure(maker.name, value, accepted, _sizes_of_inputs(call))
        if is_loaded and not accepted.fits_shape(value):
            cure += " Give torch_tensorrt.save the same range, as dynamic_shapes."
    else:
        at = about_node(_op_behind(maker))
        subject = f"the result of {at}"
        inputs = [node for node in _ancestors(maker) if node.op == "placeholder"]
        names = ", ".join(node.name for node in inputs) or "no input"
        cure = (
            f"That value is computed from {names}. Compile with the dtypes and size ranges that "
            "your calls use. If a size depends on data, bound it with torch._check."
        )
    message = f"is refused: {subject} is {got}, and {who} takes {accepted}."
    facts = {"input": maker.name, "way_round": cure}
    return Finding("call_refused", message, place=at, facts=facts)


def _sizes_of_inputs(call: Call) -> dict[tuple[str, int], tuple[str, int]]:
    """By input and axis: the size as it was traced, and the size in this call.

    Axes for which both are equal vary together, so export needs one `Dim` for all of them.
    """
    sizes = {}
    nodes = call.module.graph.find_nodes(op="placeholder")
    with suppress(TypeError, ValueError, LookupError):
        for node, value in zip(nodes, call.flat_inputs(), strict=False):
            shapes = (getattr(each, "shape", ()) for each in (value_of(node), value))
            for axis, (traced, given) in enumerate(zip(*shapes, strict=False)):
                sizes[node.name, axis] = str(traced), given
    return sizes


def _cure(
    name: str,
    value: torch.Tensor,
    accepted: Accepted,
    sizes: Mapping[tuple[str, int], object],
) -> str:
    if accepted.fits_shape(value):
        return f"Pass {name}.to({accepted.dtype}), or compile with an example of {value.dtype}."
    if value.dim() != len(accepted.least):
        return (
            f"Reshape {name}, or compile with an example of {value.dim()} dimension(s)."
        )
    least = tuple(map(min, accepted.least, value.shape))
    most = tuple(map(max, accepted.most, value.shape))
    dims: dict[str, dict[int, str]] = {name: {}}  # by input, and then by axis
    for axis, (low, high) in enumerate(zip(least, most, strict=True)):
        if low != high and axis not in dims[name]:
            dim = dims[name][axis] = f'Dim("{name}_{axis}", min={low}, max={high})'
            for (other, at), size in sizes.items():
                if size == sizes.get((name, axis)):
                    dims.setdefault(other, {})[at] = dim
    shapes = " and ".join(
        f"{{{', '.join(f'{axis}: {dim}' for axis, dim in axes.items())}}} for {owner}"
        for owner, axes in dims.items()
    )
    others = ", ".join(list(dims)[1:])
    return (
        f"Export with {shapes}, or compile with Input(min_shape={least}, "
        f"opt_shape={tuple(value.shape)}, max_shape={most}, dtype={accepted.dtype})"
        f"{others and f' and the same range for {others}'}."
    )


def _failure(error: Exception) -> Finding:
    nodes = list(_nodes_running(error))
    at, where = Place(), ""
    if nodes and (engine := _engine_of(*nodes[-1])) is not None:
        where = " in an engine"
        if (origin := _named_layer(engine, str(error))) is not None:
            line = origin.source
            at = Place(
                node=origin.node, module=origin.module, source=line, user_source=line
            )
            where += f", at {at},"
    elif nodes and (running := about_node(nodes[-1][0])).source:
        at, where = running, f" at {running}, which runs in PyTorch,"
    return Finding("call_failed", f"fails{where} with {first_line(error)}", place=at)


def _engine_of(node: Node, module: GraphModule) -> Any:
    """The runtime module that a node calls, or the bare engine that a loaded program has."""
    if node.op == "call_module" and is_engine(str(node.target)):
        return getattr(module, str(node.target), None)
    holder = node.args[1] if "execute_engine" in str(node.target) else None
    return attrgetter(str(holder.target))(module) if isinstance(holder, Node) else None


def _named_layer(engine: Any, text: str) -> layer_metadata.LayerOrigin | None:
    """The origin, from the engine's own metadata, of the layer that an error names."""
    origins = (
        o
        for row in kernels_of(engine).rows
        for o in layer_metadata.decode(row.metadata)
    )
    # A layer's name ends in "module/node", and then in what its converter adds.
    named = (o for o in origins if f"[{o.module or ''}/{o.node}" in text)
    return max(named, key=lambda origin: len(origin.node), default=None)


def _running(call: Call, error: Exception) -> tuple[Node | None, Sequence[Any]]:
    """The module's own node that raised, and its arguments if it calls a submodule."""
    for node, module in _nodes_running(error):
        if module is call.module:
            called = getattr(module, str(node.target), None)
            frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
            first = next((f for f in frames if f.f_locals.get("self") is called), None)
            is_call = node.op == "call_module" and first is not None
            return node, first.f_locals.get("args", ()) if is_call and first else ()
    return None, ()


def _nodes_running(error: Exception) -> Iterator[tuple[Node, GraphModule]]:
    """The FX nodes in the error's traceback, outermost first.

    A node is recognised by its generated line of code, which starts with the node's name.
    """
    for frame, number in traceback.walk_tb(error.__traceback__):
        module, file = frame.f_locals.get("self"), frame.f_code.co_filename
        if isinstance(module, GraphModule) and file.startswith("<eval_with_key>"):
            name = re.match(r"\s*(\w*)", linecache.getline(file, number))
            for node in module.graph.nodes:
                if name and node.name == name[1] and node.op != "placeholder":
                    yield node, module


def _ancestors(node: Node) -> list[Node]:
    found = {node}
    for each in reversed(node.graph.nodes):
        if each in found:
            found.update(each.all_input_nodes)
    return [each for each in node.graph.nodes if each in found]


def _op_behind(node: Node) -> Node:
    """If `node` is a result of a PyTorch segment, the op inside the segment that computes it."""
    source, index = (
        (node, 0) if node.op == "call_module" else node.args[:2] or (node, 0)
    )
    inner = getattr(node.graph.owning_module, str(getattr(source, "target", "")), None)
    if not (isinstance(inner, GraphModule) and isinstance(index, int)):
        return node
    returned = inner.graph.output_node().args[0]
    result = returned[index] if isinstance(returned, (list, tuple)) else returned
    return result if isinstance(result, Node) else node


def _from_spec(spec: Any) -> Accepted | None:
    shape = getattr(spec, "shape", None)
    if shape is None or getattr(spec, "is_shape_tensor", False):
        return None
    least, most = (
        tuple(shape[key] if isinstance(shape, dict) else shape)
        for key in ("min_shape", "max_shape")
    )
    dtype = spec.dtype.try_to(torch.dtype, use_default=True)
    return dtype and Accepted(dtype, least, most)


def _from_traced(traced: Any) -> Accepted | None:
    if not isinstance(traced, torch.Tensor):
        return None

    def ends(size: Any) -> tuple[int, int]:
        if isinstance(size, int):
            return size, size
        span = size.node.shape_env.bound_sympy(size.node.expr)
        low, high = (str(end) for end in (span.lower, span.upper))
        # Tracing assumes that a dynamic size is 2 or more, but a call may still pass 1.
        least = int(low) if low.isdigit() and int(low) > 2 else 1
        return least, int(high) if high.isdigit() else _UNBOUNDED

    spans = list(map(ends, traced.shape))
    return Accepted(traced.dtype, *(tuple(s[at] for s in spans) for at in (0, 1)))


def _span(low: int, high: int) -> str:
    if high == _UNBOUNDED:
        return f"{low} or more"
    return str(low) if low == high else f"{low} to {high}"


def _short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
