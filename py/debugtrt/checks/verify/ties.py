"""Ops that rank elements may put equal ones in any order."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx.operator_schemas import normalize_function

from ...graphs.execution import NodeValue

aten = torch.ops.aten
_ONE_INDEX = (aten.argmax, aten.argmin, aten.max, aten.min)
_MANY_INDICES = (aten.topk, aten.sort, aten.argsort)


def without_ties(ran: NodeValue, position: int | None, result: Any) -> Any:
    """A node's result (the one at `position`), in a form that does not depend on ties.

    Indices become the elements that they pick. Any other result, and indices that can't be
    right, stay as they are.
    """
    target: Any = ran.node.target
    op = getattr(target, "overloadpacket", None)
    if op not in (*_ONE_INDEX, *_MANY_INDICES) or not isinstance(result, torch.Tensor):
        return result
    call = normalize_function(
        target, *ran.arguments(), normalize_to_only_use_kwargs=True
    )
    if call is None or ("dim" not in call.kwargs and op in (aten.max, aten.min)):
        return result
    source, dim = call.kwargs["input"].cpu(), call.kwargs.get("dim")
    if dim is None or not source.dim():
        source, dim = source.flatten(), 0
    if position != 0:  # an op with two results gives the values first
        result = _picked(source, dim, result.cpu(), op in _ONE_INDEX)
    unordered = op is aten.topk and not call.kwargs["sorted"]
    return result.sort(dim).values if unordered else result


def _picked(
    source: torch.Tensor, dim: int, indices: torch.Tensor, one: bool
) -> torch.Tensor:
    shape = list(source.shape)
    shape[dim] = 1 if one else -1
    try:
        laid_out = indices.long().reshape(shape)
        picked = source.gather(dim, laid_out)
    except RuntimeError:  # a wrong shape, or an index out of range
        return indices
    repeated = (laid_out.sort(dim).values.diff(dim=dim) == 0).any()
    return indices if repeated else picked.reshape(indices.shape)
