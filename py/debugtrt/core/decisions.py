"""Notes on the decisions that the converter registry and the partitioners make.

They are taken where each decision is made, so the report never has to make one again.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .hooks import name_of
from .origin import op_name
from .scope import Slot


class Block(NamedTuple):
    """Supported nodes that make an engine if `size` reaches `min_block_size`."""

    size: int
    ops: int


class Decisions:
    """About the nodes of one graph, by name. Holds no node."""

    def __init__(self, graph: torch.fx.Graph, settings: Any) -> None:
        self._graph = id(graph)
        self._settings = settings
        self.supported: set[str] = set()
        self.refused: dict[str, tuple[str, str | None]] = {}
        self.validators: dict[str, dict[Any, bool]] = {}
        self.blocks: list[Block] = []

    def covers(self, node: Node) -> bool:
        return id(node.graph) == self._graph

    def reason_for(self, node: Node) -> tuple[str, str | None]:
        """(reason, detail) for a node, or its copy, that was left to PyTorch."""
        from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
            DYNAMO_CONVERTERS,
        )

        excluded = self._settings.torch_executed_ops
        if node.name in self.refused:
            return self.refused[node.name]
        if node.target in excluded or op_name(node.target) in excluded:
            return "excluded_by_user", "torch_executed_ops"
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            producer = node.args[0]
            if producer.op == "call_function":
                return self.reason_for(producer)[0], f"unpacks {producer.name}"
        if node.name in self.supported:
            return "block_too_small", f"min_block_size={self._settings.min_block_size}"
        if not DYNAMO_CONVERTERS.get_all_converters_with_target(node.target)[0]:
            return "no_converter", None
        verdicts = self.validators.get(node.name)
        if not verdicts:
            return "unknown", None
        if any(verdicts.values()):  # the only test after the validator's
            return "dynamic_shape", "its converter takes static shapes only"
        return "converter_rejected", ", ".join(map(_validator_name, verdicts))


DECISIONS: Slot[Decisions] = Slot("decisions")


def _validator_name(validator: Any) -> str:
    name = name_of(validator)
    if name != "<lambda>":
        return name
    code = getattr(validator, "func", validator).__code__
    return (
        f"the validator at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    )


def _about(node: Node) -> Decisions | None:
    decisions = DECISIONS.get()
    return decisions if decisions and decisions.covers(node) else None


def note_supported(node: Node) -> None:
    if decisions := _about(node):
        decisions.supported.add(node.name)


def note_fallback(node: Node, reason: str, detail: str | None = None) -> None:
    if decisions := _about(node):
        decisions.refused.setdefault(node.name, (reason, detail))


def noted(validator: Callable[[Node, Any], bool]) -> Callable[[Node, Any], bool]:
    """A converter's capability validator, with its verdicts noted."""
    if DECISIONS.get() is None:
        return validator

    def validate(node: Node, settings: Any) -> bool:
        verdict = validator(node, settings)
        if decisions := _about(node):
            decisions.validators.setdefault(node.name, {})[validator] = bool(verdict)
        return verdict

    return validate


def note_block(nodes: Iterable[Node], size: int) -> None:
    """A candidate engine, with the size that the partitioner holds against the minimum."""
    if decisions := DECISIONS.get():
        ops = sum(node.op.startswith("call_") for node in nodes)
        decisions.blocks.append(Block(size, ops))


def note_subgraphs(subgraphs: Iterable[Any]) -> None:
    for subgraph in subgraphs:
        if subgraph.is_acc:
            note_block(subgraph.nodes, len(subgraph.nodes))
