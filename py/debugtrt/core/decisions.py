"""Notes on the decisions that the converter registry and the partitioners make.

They are taken where each decision is made, so the report never has to make one again.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.fx import Node

from .hook_calls import name_of

if TYPE_CHECKING:
    from .protocols import CompilationSettings


class Block(NamedTuple):
    """Supported nodes that make an engine if `size` reaches `min_block_size`."""

    size: int
    ops: int


class Decisions:
    """What was decided about each node of one graph. It keeps names, and no nodes."""

    def __init__(self, settings: CompilationSettings) -> None:
        self.settings = settings
        self.supported: set[str] = set()
        self.refused: dict[str, tuple[str, str | None]] = {}
        # For each validator that was asked: None if it agreed, or else words for its refusal.
        self.validators: dict[str, dict[object, str | None]] = {}
        self.fast_blocks: list[Block] = []
        self.global_blocks: list[Block] = []

    @property
    def blocks(self) -> list[Block]:
        # The global partitioner runs second, if the fast one fails.
        return self.global_blocks or self.fast_blocks

    def reason_for(self, node: Node) -> tuple[str, str | None]:
        """(reason, detail) for a node, or its copy, that was left to PyTorch."""
        excluded = self.settings.torch_executed_ops
        if node.name in self.refused:
            return self.refused[node.name]
        if node.target in excluded or op_name(node.target) in excluded:
            return "excluded_by_user", "torch_executed_ops"
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            producer = node.args[0]
            if producer.op == "call_function":
                return self.reason_for(producer)[0], f"unpacks {producer.name}"
        if node.name in self.supported:
            return "block_too_small", f"min_block_size={self.settings.min_block_size}"
        if not _has_converter(node.target):
            return "no_converter", None
        verdicts = self.validators.get(node.name)
        if not verdicts:
            return "unknown", None
        refusals = [text for text in verdicts.values() if text is not None]
        # Once a validator has agreed, the registry checks only for dynamic shapes.
        if len(refusals) < len(verdicts):
            return "dynamic_shape", "its converter takes static shapes only"
        return "converter_rejected", "; ".join(dict.fromkeys(refusals))

    def note_verdict(self, node: Node, validator: Any, verdict: bool) -> None:
        verdicts = self.validators.setdefault(node.name, {})
        if verdict:
            verdicts[validator] = None
        elif not verdicts.get(validator):
            verdicts[validator] = self.describe_refusal(node, validator)

    def describe_refusal(self, node: Node, validator: Any) -> str:
        name = name_of(validator)
        if name != "<lambda>":
            return name
        code = getattr(validator, "func", validator).__code__
        file = os.path.basename(code.co_filename)
        return f"the validator at {file}:{code.co_firstlineno}"


# The registry and the partitioners share no object but the graph, so the graph is the key.
_BY_GRAPH: dict[torch.fx.Graph, Decisions] = {}


@contextmanager
def noting_decisions(
    graph: torch.fx.Graph, settings: CompilationSettings
) -> Iterator[Decisions]:
    """Note what is decided about the nodes of `graph` inside the block."""
    decisions = _BY_GRAPH[graph] = Decisions(settings)
    try:
        yield decisions
    finally:
        _BY_GRAPH.pop(graph, None)


def op_name(target: Any) -> str:
    """A node's target as `torch_executed_ops` spells it."""
    try:
        is_text = isinstance(target, str)
        return str(target if is_text else torch.fx.node._get_qualified_name(target))
    except Exception:  # a callable with no name
        return type(target).__name__


def _has_converter(target: object) -> bool:
    from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

    return any(registry.get(target) for registry in DYNAMO_CONVERTERS.registries)


def note_supported(node: Node) -> None:
    if decisions := _BY_GRAPH.get(node.graph):
        decisions.supported.add(node.name)


def note_fallback(node: Node, reason: str, detail: str | None = None) -> None:
    if decisions := _BY_GRAPH.get(node.graph):
        decisions.refused.setdefault(node.name, (reason, detail))


def validate(
    validator: Callable[[Node, CompilationSettings], bool],
    node: Node,
    settings: CompilationSettings,
) -> bool:
    """Call a converter's capability validator, and note its verdict."""
    verdict = validator(node, settings)
    if decisions := _BY_GRAPH.get(node.graph):
        decisions.note_verdict(node, validator, verdict)
    return verdict


def note_fast_blocks(gm: torch.fx.GraphModule, subgraphs: Iterable[Any]) -> None:
    """The fast partitioner's candidates, before it drops those that are too small."""
    if decisions := _BY_GRAPH.get(gm.graph):
        candidates = (subgraph.nodes for subgraph in subgraphs if subgraph.is_acc)
        decisions.fast_blocks = [_block(nodes, len(nodes)) for nodes in candidates]


def note_global_block(nodes: Collection[Node], size: int) -> None:
    """A candidate of the global partitioner, and the size that it counts for it."""
    if nodes and (decisions := _BY_GRAPH.get(next(iter(nodes)).graph)):
        decisions.global_blocks.append(_block(nodes, size))


def _block(nodes: Iterable[Node], size: int) -> Block:
    return Block(size, sum(node.op.startswith("call_") for node in nodes))
