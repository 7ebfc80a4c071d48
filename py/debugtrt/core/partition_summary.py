"""Build the partition report.

`UnsplitGraph` and `SplitGraph` note the facts while the graphs exist, cheaply and without
holding a node or a weight. `build_report` makes the report of them, if anyone asks.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from . import origin, partitions
from .decisions import Block, Decisions, op_name
from .partitions import Advice, Fallback, PartitionReport, Segment, Setting, percent
from .settings_table import settings_table
from .values import describe, value_of

if TYPE_CHECKING:
    from .protocols import CompilationSettings

Values = list[tuple[str, Any]]
_OPS = ("call_function", "call_method")


class _Part(NamedTuple):
    name: str
    runs_in: str
    ops: int
    inputs: Values
    outputs: Values
    handed: list[Any]  # the values of those inputs that earlier parts compute


def brief(value: Any, size: Callable[[Any], str] = str) -> str:
    """`describe` for tables: `(2, 8)@float32`."""
    return describe(value, size).replace("@torch.", "@")


def without_data(value: Any) -> Any:
    """A traced value that is safe to keep. A folded constant's value is a real weight."""
    if isinstance(value, FakeTensor):
        return value
    if isinstance(value, (list, tuple)):
        return tuple(map(without_data, value))
    if isinstance(value, torch.Tensor):
        with torch.utils._python_dispatch._disable_current_modes():
            return torch.empty(value.shape, dtype=value.dtype, device="meta")
    return value


def _values(nodes: Iterable[Node]) -> Values:
    return [(node.name, without_data(value_of(node))) for node in nodes]


def _is_op(node: Node) -> bool:
    return node.op in _OPS


def _computed(inputs: Values, given: Sequence[Any]) -> list[Any]:
    pairs = zip(inputs, given, strict=False)
    return [value for (_, value), node in pairs if node.op.startswith("call_")]


def _unpacked_by(node: Node) -> Node | None:
    first = node.args[0] if node.target is operator.getitem else None
    return first if isinstance(first, Node) else None


class UnsplitGraph:
    """The graph before it is split."""

    def __init__(self, gm: GraphModule, settings: CompilationSettings) -> None:
        self.settings = settings
        self.supported_ops = self.total_ops = 0
        self.targets = {node.target for node in gm.graph.nodes if _is_op(node)}
        self.inputs = _values(gm.graph.find_nodes(op="placeholder"))
        self.outputs: Any = torch.fx.node.map_arg(
            gm.graph.output_node().args[0], lambda node: without_data(value_of(node))
        )
        layout = getattr(gm.graph._codegen, "pytree_info", None)
        self.out_spec: Any = layout.out_spec if layout else None

    def bounds(self, size: Any) -> tuple[int, int] | None:
        """The least and the most that a dimension can be, if those are known."""
        if str(size).isdecimal():
            return (int(str(size)),) * 2
        found = size.node.shape_env.bound_sympy(size.node.expr)
        is_bounded = found.lower.is_Integer and found.upper.is_Integer
        return (int(found.lower), int(found.upper)) if is_bounded else None

    def show_size(self, size: Any) -> str:
        is_dynamic = isinstance(size, torch.SymInt) and not str(size).isdecimal()
        found = self.bounds(size) if is_dynamic else None
        return f"(min={found[0]}, max={found[1]})" if found else str(size)

    def show(self, values: Values) -> list[str]:
        return [f"{name}: {brief(value, self.show_size)}" for name, value in values]


@dataclass
class SplitGraph:
    """The graph after it is split."""

    decisions: Decisions
    no_advice: str | None  # the reason, if there can be no advice on `min_block_size`
    parts: list[_Part] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    torch_parts: int = 0

    def add_graph(self, gm: GraphModule) -> None:
        """The submodules that `gm` calls, and the runs of its own ops between them."""
        pending: list[Node] = []
        calls: set[Node] = set()  # the calls of submodules
        for node in gm.graph.nodes:
            name, part = str(node.target) if node.op == "call_module" else "", None
            if name:  # `get_submodule` is slow, and is needed for a dotted name only
                part = gm._modules.get(name) or gm.get_submodule(name)
            if isinstance(part, GraphModule):
                self._add_torch_run(pending)
                pending = []
                calls.add(node)
                runs_in = "tensorrt" if "_run_on_acc" in name else "torch"
                self.add_submodule(name, part, runs_in, node.args)
            elif _is_op(node) and _unpacked_by(node) not in calls:
                pending.append(node)
        self._add_torch_run(pending)

    def add_submodule(
        self, name: str, gm: GraphModule, runs_in: str, args: Sequence[Any] = ()
    ) -> None:
        nodes = list(gm.graph.nodes)
        ops = [node for node in nodes if node.op in _OPS]
        inputs = _values([node for node in nodes if node.op == "placeholder"])
        outputs = _values(nodes[-1].all_input_nodes)
        if ops or runs_in == "tensorrt":
            handed = _computed(inputs, args)
            self.parts.append(_Part(name, runs_in, len(ops), inputs, outputs, handed))
        if ops and runs_in == "torch":
            self.torch_parts += 1
            self._add_fallbacks(ops, name)

    def add_unsupported(self, gm: GraphModule) -> None:
        """The ops that keep `gm` from being one engine. There are then no segments."""
        ops = filter(_is_op, gm.graph.nodes)
        self._add_fallbacks(
            [n for n in ops if n.name not in self.decisions.supported], ""
        )

    def _add_torch_run(self, ops: list[Node]) -> None:
        if not ops:
            return
        inside = set(ops)
        used = dict.fromkeys(arg for op in ops for arg in op.all_input_nodes)
        inputs = [n for n in used if n not in inside and n.op != "get_attr"]
        outputs = [op for op in ops if not inside.issuperset(op.users)]
        name = f"torch_{self.torch_parts}"
        self.torch_parts += 1
        values = _values(inputs)
        handed = _computed(values, inputs)
        self.parts.append(
            _Part(name, "torch", len(ops), values, _values(outputs), handed)
        )
        self._add_fallbacks(ops, name)

    def _add_fallbacks(self, ops: list[Node], segment: str) -> None:
        reasons: dict[object, str] = {}
        for node in ops:
            source, producer = origin.source_of(node), _unpacked_by(node)
            reasons[node], detail = self.decisions.reason_for(node)
            self.fallbacks.append(
                Fallback(
                    node.name,
                    op_name(node.target),
                    reasons[node],
                    detail,
                    origin.module_path(node),
                    str(source) if source else None,
                    segment,
                    str(producer) if reasons.get(producer) == reasons[node] else None,
                )
            )


def build_report(unsplit: UnsplitGraph, split: SplitGraph) -> PartitionReport:
    segments = [
        Segment(
            *part[:3],
            unsplit.show(part.inputs),
            unsplit.show(part.outputs),
            *_bytes_of(part.handed, unsplit.bounds),
        )
        for part in split.parts
    ]
    engines = sum(segment.runs_in == "tensorrt" for segment in segments)
    report = PartitionReport(
        total_ops=unsplit.total_ops,
        supported_ops=unsplit.supported_ops,
        coverage=percent(unsplit.supported_ops, unsplit.total_ops),
        engines=engines,
        inputs=unsplit.show(unsplit.inputs),
        outputs=brief(_as_returned(unsplit), unsplit.show_size),
        segments=segments,
        fallbacks=split.fallbacks,
        causes=partitions.causes_of(segments, split.fallbacks),
        advice=[] if split.no_advice else _advice(unsplit, split.decisions.blocks),
        notes=_notes(unsplit, split, engines),
        settings=[Setting(*row) for row in settings_table(unsplit.settings)],
    )
    return replace(report, advice=partitions.worth_trying(report))


def _bytes_of(
    values: list[Any], bounds: Callable[[Any], tuple[int, int] | None]
) -> tuple[int | None, bool]:
    """The most bytes that the tensors among `values` take, and whether they can take less."""
    least = most = 0
    nested = any(isinstance(value, tuple) for value in values)
    for value in pytree.tree_leaves(values) if nested else values:
        sizes = [bounds(size) for size in getattr(value, "shape", ())]
        if value is None or None in sizes:
            return None, False
        width = value.dtype.itemsize if hasattr(value, "dtype") else 0
        least += width * math.prod(size[0] for size in sizes if size)
        most += width * math.prod(size[1] for size in sizes if size)
    return most, least < most


def _as_returned(unsplit: UnsplitGraph) -> Any:
    try:
        return pytree.tree_unflatten(list(unsplit.outputs), unsplit.out_spec)
    except Exception:  # no layout, or a class that wants real tensors
        return unsplit.outputs


def _advice(unsplit: UnsplitGraph, blocks: Sequence[Block]) -> list[Advice]:
    """Advice for the fewest engines, the most coverage, the present split, and the mean."""
    sizes = sorted({block.size for block in blocks if block.size > 0})
    if not sizes:
        return []
    kept = [b.size for b in blocks if b.size >= max(unsplit.settings.min_block_size, 1)]
    wanted = [sizes[0], sizes[-1]]
    if kept:
        wanted += [min(kept), math.ceil(sum(kept) / len(kept))]
        wanted.append(min(min(kept) + 1, sizes[-1]))  # the least that saves an engine
    choices = {next(size for size in sizes if size >= least) for least in wanted}
    advice = []
    for minimum in sorted(choices, reverse=True):
        ops = [block.ops for block in blocks if block.size >= minimum]
        advice.append(Advice(minimum, len(ops), percent(sum(ops), unsplit.total_ops)))
    return advice


def _notes(unsplit: UnsplitGraph, split: SplitGraph, engines: int) -> list[str]:
    notes = []
    if split.fallbacks and not split.parts:
        notes.append("No engine is built: require_full_compilation is set.")
    elif not engines and unsplit.supported_ops:
        notes.append(
            "No engine is built: no block of supported operators reaches "
            f"min_block_size={unsplit.settings.min_block_size}."
        )
    elif not engines:
        notes.append("No engine is built: no operator is supported.")
    present = {op_name(target) for target in unsplit.targets}
    for entry in sorted(map(op_name, unsplit.settings.torch_executed_ops)):
        if entry not in present:
            stem = entry.removeprefix("torch.").removeprefix("ops.")
            near = sorted(op for op in present if f".{stem}." in f".{op}.")
            hint = f" Did you mean {near[0]!r}?" if near and near[0] != entry else ""
            notes.append(
                f"torch_executed_ops entry {entry!r} matches no operator of the lowered "
                f"graph.{hint}"
            )
    if split.no_advice and unsplit.supported_ops:
        notes.append(f"No advice on min_block_size: {split.no_advice}.")
    return notes
