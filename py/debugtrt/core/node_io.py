"""Describe a converted node's inputs and outputs: `Inputs: (...) | Outputs: (...)`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from torch.fx import Node

from .tensorrt_types import is_itensor, tensorrt_type
from .text import printable
from .values import describe, format_shape, value_of, with_range

# By node name, or by `name[0]` for one of several results. A shape of None is invalid.
Types = Mapping[str, tuple[Sequence[int] | None, str]]


def describe_io(node: Node, types: Types, failed: bool = False) -> str:
    """`types` has what conversion gave. Where the graph says otherwise, both are shown.

    This never raises, and adds no shape guard.
    """

    def show(item: Node) -> str:
        expected, actual = value_of(item), _type_text(item.name, types)
        if item.op == "get_attr" and actual:
            return f"{item}: {actual}"
        if expected is None and "val" not in item.meta:
            return f"{item}: {actual or 'unknown'}"
        text = f"{item}: {describe(expected, with_range)}"
        differs = _differs(expected, item.name, types)
        return f"{text} (TensorRT: {actual})" if differs else text

    inputs = [describe(arg, with_range, show) for arg in node.args]
    inputs += [f"{k}={describe(v, with_range, show)}" for k, v in node.kwargs.items()]
    outputs = "" if node.op == "output" else describe(node, node=show)
    if failed:
        outputs = f"none, expected {outputs}" if outputs else "none"
    return f"Inputs: ({', '.join(inputs)}) | Outputs: ({outputs})"


def types_around(
    node: Node, result: object, env: Mapping[Node, object]
) -> dict[str, Any]:
    """The shapes and dtypes of what `node` and its inputs were converted to."""
    types: dict[str, tuple[Sequence[int] | None, str]] = {}

    def add(name: str, value: Any, is_constant: bool) -> None:
        if is_itensor(value):
            types[name] = tensorrt_type(value)
        elif isinstance(value, (list, tuple)):
            for index, item in enumerate(value):
                add(f"{name}[{index}]", item, True)
        elif is_constant and hasattr(value, "shape"):
            types[name] = tuple(value.shape), str(value.dtype)

    for argument in node.all_input_nodes:
        add(argument.name, env.get(argument), argument.op == "get_attr")
    add(node.name, result, node.op == "get_attr")
    return types


class NodeLog:
    """The interpreters' line for each node, at the level INFO."""

    logger = logging.getLogger("torch_tensorrt.dynamo.conversion._TRTInterpreter")

    def is_on(self) -> bool:
        return self.logger.isEnabledFor(logging.INFO)

    def write(self, line: str) -> None:
        self.logger.info(printable(line), stacklevel=2)

    @contextmanager
    def on_failure(
        self, name: str, node: Node, env: Mapping[Node, object]
    ) -> Iterator[None]:
        """If converting `node` raises in the block, log its inputs and what was expected."""
        try:
            yield
        except Exception:
            if self.is_on():
                io = describe_io(node, types_around(node, None, env), failed=True)
                self.write(f"Failed to convert node {name} [{node.target}] ({io})")
            raise


def _type_text(name: str, types: Types) -> str:
    if name in types:
        shape, dtype = types[name]
        if shape is None:
            return "invalid"
        return f"{format_shape(map(str, shape))}@{dtype}"
    parts: list[str] = []
    while f"{name}[{len(parts)}]" in types:
        parts.append(_type_text(f"{name}[{len(parts)}]", types))
    return format_shape(parts) if parts else ""


def _differs(expected: Any, name: str, types: Types) -> bool:
    if isinstance(expected, (list, tuple)):
        items = enumerate(expected)
        return any(_differs(item, f"{name}[{i}]", types) for i, item in items)
    if name not in types or not hasattr(expected, "shape"):
        return False
    shape, dtype = types[name]
    if shape is None or dtype != str(expected.dtype):
        return True
    sizes = [int(size) if size.isdigit() else -1 for size in map(str, expected.shape)]
    return sizes != list(shape)
