"""Ties: where two right computations may give results that are a whole step apart.

Rounding may tip a discrete op, such as a comparison or a quantizer. And an op that ranks
elements may put equal ones in any order.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.fx.operator_schemas import normalize_function

from ...graphs.analysis import is_discrete
from ...graphs.execution import NodeValue
from ...graphs.operations import call_op, on_cpu
from ...graphs.quantizers import format_of, is_quantizer
from .comparison import Tolerance, difference

aten = torch.ops.aten
_ONE_INDEX = (aten.argmax, aten.argmin, aten.max, aten.min)
_MANY_INDICES = (aten.topk, aten.sort, aten.argsort)


def is_tipped(
    ran: NodeValue,
    inputs: Mapping[Node, Any],
    results: Mapping[int | None, Any],
    tolerance: Tolerance,
) -> bool:
    """Whether a second computation of a discrete op differs from `ran` only by a tie.

    It does if its `inputs` agree with those of `ran`, and its `results`, by position, are
    right for those inputs. An input that is not given is the same in both.
    """
    if not is_discrete(ran.node, ran.value):
        return False
    lenient = replace(tolerance, recast=True)
    if any(
        difference(ran.inputs[node], value, lenient) for node, value in inputs.items()
    ):
        return False
    theirs = replace(ran, inputs=on_cpu({**ran.inputs, **inputs}))
    value = call_op(ran.node, *on_cpu(theirs.arguments()))
    return not any(
        difference(
            without_ties(theirs, at, value if at is None else value[at]),
            without_ties(theirs, at, on_cpu(result)),
            lenient,
        )
        for at, result in results.items()
    )


def is_on_a_step(ran: NodeValue, actual: torch.Tensor) -> bool:
    """Whether a quantizer's result is right for an input that is off in its last bits.

    Dividing by a scale and multiplying by its inverse differ by that much.
    """
    if not is_quantizer(ran.node):
        return False
    (x, *rest), kwargs = on_cpu(ran.arguments())
    slack = 2 * max(torch.finfo(x.dtype).eps, 4 * torch.finfo(torch.float32).eps)
    low, high = (
        call_op(ran.node, [x.float() * (1 + sign * slack), *rest], kwargs)
        for sign in (-1, 1)
    )
    got = actual.float().reshape(x.shape)
    ends = (low, high, on_cpu(ran.value).float())
    is_near = torch.stack([(got - end).abs() <= slack * end.abs() for end in ends]).any(
        0
    )
    if format_of(ran.node).bits == 4:
        # If a block's scale is on a rounding step, the whole block moves, and its elements may tip
        # too.
        is_near |= (low != high) & ((got - x).abs() <= x.abs() / 2)
    return bool(is_near.all())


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
