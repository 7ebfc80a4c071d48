"""Compute a running graph a second time, node by node, in other dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_map
from torch.utils.weak import WeakIdKeyDictionary

from ...graphs.analysis import is_discrete, only_reads, tensors_in
from ...graphs.execution import NodeValue
from ...graphs.hook_api import first_line, origin
from ...graphs.operations import call_op, on_cpu
from .drift import RUINED, drift
from .products import narrow_products

aten = torch.ops.aten
# A number this close to a dtype's largest was worked out from `torch.finfo`.
_NEAR_THE_LIMIT = 0.98


@dataclass(frozen=True)
class Recast:
    """The graph with `dtype` wherever it has one of `replaced`."""

    replaced: frozenset[torch.dtype]
    dtype: torch.dtype
    # These modules and their submodules get float32 instead.
    kept: frozenset[str] = frozenset()
    # Autocast casts a value for the op that uses it, but records the cast under the module that
    # produced the value. If this is set, such casts are left to the op that uses the value.
    casts_belong_to_users: bool = False

    def dtype_for(self, node: Node) -> torch.dtype:
        if self.casts_belong_to_users and node.target is aten._to_copy.default:
            return torch.float32
        module = origin.module_path(node) if self.kept else None
        is_kept = module and not self.kept.isdisjoint(with_parents(module))
        return torch.float32 if is_kept else self.dtype


def with_parents(module: str) -> list[str]:
    """The module's path and its parents' paths: `a.b.c` gives `a.b.c`, `a.b` and `a`."""
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(len(parts), 0, -1)]


class Shadow:
    """Holds a recast counterpart of each of the run's tensors, while that tensor is alive.

    A tensor without a counterpart, such as a weight, is cast each time it is used, so there is
    never a second copy of the model. With no `recast`, the shadow is the run itself.
    """

    def __init__(self, recast: Recast | None) -> None:
        self.skipped: dict[str, str] = {}  # by node: why it was not computed again
        self._recast = recast
        self._values: Any = WeakIdKeyDictionary()

    def value(self, tensor: Tensor) -> Tensor:
        found: Tensor = self._values.get(tensor, tensor)
        return found

    def follow(self, ran: NodeValue) -> None:
        """Call this for each op that gives tensors."""
        if self._recast is None:
            return
        originals, inputs = tensors_in(ran.value), tensors_in(list(ran.inputs.values()))
        try:
            # A random op is not run again, since both runs need the same random numbers.
            values = originals if ran.drew else self._compute(ran, self._recast)
        except Exception as error:
            self.skipped[ran.node.name], values = first_line(error), originals
        dtype = self._recast.dtype_for(ran.node)
        for original, value in zip(originals, values, strict=True):
            # Rounding may tip an argmax or a comparison, which does not count as lost precision.
            tipped = is_discrete(ran.node, original) and all(map(self._agrees, inputs))
            if value is original or tipped:
                self._values.pop(original, None)
            else:
                is_recast = original.dtype in self._recast.replaced
                self._values[original] = value.to(
                    dtype if is_recast else original.dtype
                )

    def replace(self, tensor: Tensor, value: Tensor) -> None:
        self._values[tensor] = value

    def _lacks(self, tensor: Tensor) -> bool:
        return tensor not in self._values

    def _agrees(self, tensor: Tensor) -> bool:
        value = self.value(tensor)
        return value is tensor or drift(tensor, value).share <= RUINED

    def _compute(self, ran: NodeValue, recast: Recast) -> list[Tensor]:
        """Compute the node in float32 from rounded inputs, as a GPU's kernels do."""
        if not only_reads(ran.node) or ran.node.target is aten.view.dtype:
            raise ValueError("it writes in place, reads raw bits, or is no ATen op")
        dtype = recast.dtype_for(ran.node)

        def convert(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return torch.float32 if value in recast.replaced else value
            if isinstance(value, float):
                return _moved_limit(value, recast.replaced, dtype)
            if not isinstance(value, Tensor):
                return value
            if value.dtype not in recast.replaced:
                return self.value(value)
            if value.numel() == 1 and value not in self._values:
                number = _moved_limit(float(value), recast.replaced, dtype)
                return torch.full(value.shape, number).to(dtype).float()
            return self.value(value).to(dtype).float()

        def compute(args: Sequence[Any]) -> Any:
            return call_op(ran.node, *tree_map(convert, (args, kwargs)))

        args, kwargs = on_cpu(ran.arguments())
        if parts := list(
            narrow_products(ran.node.target, args, ran.value, self._lacks)
        ):
            is_recast = ran.value.dtype in recast.replaced
            whole = torch.empty_like(ran.value, dtype=dtype if is_recast else None)
            for columns, narrow in parts:
                whole[..., columns] = compute(narrow)
            return [whole]
        values = tensors_in(compute(args))
        if [v.shape for v in values] != [v.shape for v in tensors_in(ran.value)]:
            raise ValueError("the shape of its result depends on the precision")
        return values


def _moved_limit(
    number: float, replaced: frozenset[torch.dtype], dtype: torch.dtype
) -> float:
    """If `number` is near the limit of a replaced dtype, scale it to the limit of `dtype`.

    Masks and clamps use `finfo(x.dtype)`, which tracing has turned into a plain number.
    """
    for old in replaced:
        share = number / torch.finfo(old).max
        if _NEAR_THE_LIMIT <= abs(share) <= 1:
            return share * torch.finfo(dtype).max
    return number
