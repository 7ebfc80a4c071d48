"""Python source for ops, arguments and made-up tensors. Strings are always written by `repr`."""

from __future__ import annotations

import enum
import keyword
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node


class Unwritable(Exception):
    """A value can't be written as Python source."""


def literal(value: Any, node: Callable[[Node], str] = str) -> str:
    if isinstance(value, Node):
        return node(value)
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [literal(item, node) for item in value]
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        if isinstance(value, tuple):
            return as_tuple(items)
        return f"{{{', '.join(sorted(items))}}}" if items else "set()"
    if isinstance(value, dict):
        pairs = (f"{literal(k)}: {literal(v, node)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step), node)}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if isinstance(value, complex):
        return f"complex{literal((value.real, value.imag))}"
    if isinstance(value, torch.device):
        return "device"
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return str(value)
    if isinstance(value, enum.Enum) and value.__module__.startswith("torch_tensorrt"):
        return f"torch_tensorrt.{type(value).__name__}.{value.name}"
    if value is None or value is ... or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    raise Unwritable(f"a value of type {type(value).__name__}")


def as_tuple(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def keywords(values: Mapping[str, Any], node: Callable[[Node], str] = str) -> list[str]:
    return [
        f"{key}={literal(value, node)}"
        if key.isidentifier() and not keyword.iskeyword(key)
        else f"**{literal({key: value}, node)}"
        for key, value in values.items()
    ]


def function(target: Any) -> str:
    name = getattr(target, "__name__", "")
    if isinstance(target, torch._ops.OpOverload):
        path = f"torch.ops.{target}".replace("torch.ops.aten.", "aten.")
    elif isinstance(target, torch._ops.HigherOrderOperator):
        path = f"torch.ops.higher_order.{name}"
    else:
        homes = (m for m in (operator, math, torch) if getattr(m, name, None) is target)
        path = next((f"{home.__name__}.{name}" for home in homes), "")
    if not re.fullmatch(r"[\w.]+", path):
        raise Unwritable(f"a call of {name or target}")
    owner, _, last = path.rpartition(".")
    return f"getattr({owner}, {last!r})" if keyword.iskeyword(last) else path


@dataclass(frozen=True)
class TensorOutline:
    """As much of a real tensor as it takes to make up another like it."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    low: float = -math.inf
    high: float = math.inf
    is_parameter: bool = False

    @classmethod
    def of(cls, tensor: torch.Tensor) -> TensorOutline:
        trained = isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad
        outline = cls(tuple(tensor.shape), tensor.dtype, is_parameter=trained)
        if not tensor.numel() or tensor.is_complex():
            return outline
        try:
            low, high = tensor.detach().aminmax()
        except RuntimeError:  # no kernel for this dtype, such as float8
            low, high = tensor.detach().double().aminmax()
        return replace(outline, low=low.item(), high=high.item())


def made_up(outline: TensorOutline, bound: int | None = None) -> str:
    """A random tensor. Integers stay within `bound` and their range, since they may be indices."""
    size, dtype = literal(outline.shape), outline.dtype
    if dtype is torch.bool:
        return f"(torch.rand({size}) < 0.5)"
    if dtype.is_complex:
        return f"torch.randn({size}, dtype={dtype})"
    if dtype.is_floating_point:
        call = "torch.rand" if outline.low >= 0 else "torch.randn"  # such as a variance
        return f"{call}({size})" + ("" if dtype is torch.float32 else f".to({dtype})")
    low, high = 0, 1
    if math.isfinite(outline.low):
        low, high = _round_range(int(outline.low), int(outline.high))
    if bound is not None:
        low, high = max(low, -bound), min(high, bound)
    cast = "" if dtype is torch.int64 else f".to({dtype})"
    return f"torch.randint({low}, {high}, {size}){cast}"


def _round_range(least: int, most: int) -> tuple[int, int]:
    """A range for `randint` that reveals only the signs and magnitudes of the real values."""

    def power_of_two(size: int) -> int:
        return 1 << min(size.bit_length() - 1, 62)

    low = (
        -power_of_two(-least) if least < 0 else min(least, 1)
    )  # a divisor stays above 0
    high = power_of_two(most + 1) if most >= 0 else 0
    return low, max(high, low + 1)


def comment(text: str) -> str:
    """`text` as a one-line comment. Unprintable characters, such as newlines, become spaces."""
    return "# " + "".join(c if c.isprintable() else " " for c in text).rstrip()
