"""One log line for each converted node: `Inputs: (...) | Outputs: (...)`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from . import log
from .values import describe, format_shape, value_of, with_range


def get_node_io(
    node: torch.fx.Node,
    converted: Mapping[torch.fx.Node, Any] | None = None,
    failed: bool = False,
) -> str:
    """Describe the inputs and outputs of `node`. Never raises, and adds no shape guard.

    Args:
        node: Any FX node.
        converted: What the converters gave for each node. Where TensorRT's shape or dtype
            is not the graph's, both are shown.
        failed: Say that the outputs are only the expected ones.
    """

    def show(item: torch.fx.Node) -> str:
        actual = (converted or {}).get(item)
        expected = actual if item.op == "get_attr" and actual is not None else None
        expected = value_of(item) if expected is None else expected
        if expected is None and "val" not in item.meta:
            return f"{item}: {_tensorrt_value(actual) or 'unknown'}"
        text = f"{item}: {describe(expected, with_range)}"
        if _differs(expected, actual):
            text += f" (TensorRT: {_tensorrt_value(actual)})"
        return text

    inputs = [describe(arg, with_range, show) for arg in node.args]
    inputs += [f"{k}={describe(v, with_range, show)}" for k, v in node.kwargs.items()]
    outputs = "" if node.op == "output" else describe(node, node=show)
    if failed:
        outputs = f"none, expected {outputs}" if outputs else "none"
    return f"Inputs: ({', '.join(inputs)}) | Outputs: ({outputs})"


def log_converted(
    logger: logging.Logger, interpreter: Any, node: torch.fx.Node, result: Any
) -> None:
    if log.is_on(logger, logging.INFO):
        values = {arg: interpreter.env.get(arg) for arg in node.all_input_nodes}
        io = get_node_io(node, {**values, node: result})
        name = interpreter._cur_node_name
        log.emit(logger, logging.INFO, f"Converted node {name} [{node.target}] ({io})")


@contextmanager
def logging_failure(
    logger: logging.Logger, interpreter: Any, node: torch.fx.Node
) -> Iterator[None]:
    try:
        yield
    except Exception:
        if log.is_on(logger, logging.INFO):
            io = get_node_io(node, interpreter.env, failed=True)
            name = f"{interpreter._cur_node_name} [{node.target}]"
            log.emit(logger, logging.INFO, f"Failed to convert node {name} ({io})")
        raise


def tensorrt_type(tensor: Any) -> tuple[tuple[int, ...] | None, str]:
    """An ITensor's shape, None if TensorRT rejects it, and its dtype in torch's words."""
    from torch_tensorrt._enums import dtype

    try:
        shape = tuple(tensor.shape)
    except (ValueError, RuntimeError):  # which one depends on TensorRT's version
        return None, "unknown"
    try:
        return shape, str(dtype._from(tensor.dtype).to(torch.dtype))
    except TypeError:
        return shape, str(tensor.dtype)


def is_itensor(value: Any) -> bool:
    return type(value).__name__ == "ITensor"


def _tensorrt_value(actual: Any) -> str:
    if isinstance(actual, (list, tuple)):
        return format_shape(_tensorrt_value(item) or describe(item) for item in actual)
    if not is_itensor(actual):
        return ""
    shape, dtype = tensorrt_type(actual)
    return "invalid" if shape is None else f"{format_shape(map(str, shape))}@{dtype}"


def _differs(expected: Any, actual: Any) -> bool:
    if isinstance(expected, (list, tuple)) and isinstance(actual, (list, tuple)):
        return any(map(_differs, expected, actual))
    if not (is_itensor(actual) and hasattr(expected, "shape")):
        return False
    shape, dtype = tensorrt_type(actual)
    if (
        shape is None
        or dtype != str(expected.dtype)
        or len(shape) != len(expected.shape)
    ):
        return True
    sizes = map(str, expected.shape)
    return any(
        str(built) != size if size.isdigit() else built != -1
        for built, size in zip(shape, sizes, strict=True)
    )
