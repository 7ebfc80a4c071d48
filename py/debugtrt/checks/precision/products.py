"""Cut a wide matrix product into narrow ones.

A language model's last layer has its largest weight and its largest result. Float32
copies of both at once would set the peak memory of the whole check.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_COLUMNS = 4096
# By op: (position, axis) of the arguments that run along the result's last axis.
_ALONG_COLUMNS = {
    aten.linear.default: ((1, -2), (2, -1)),
    aten.matmul.default: ((1, -1),),
    aten.mm.default: ((1, -1),),
    aten.addmm.default: ((2, -1), (0, -1)),
}


def narrow_products(
    op: Any, args: Sequence[Any], result: Any, may_cut: Callable[[Tensor], bool]
) -> Iterator[tuple[slice, list[Any]]]:
    """Yield (columns of the result, the arguments that compute them), if the op can be cut."""
    if op not in _ALONG_COLUMNS or not result.dim() or result.shape[-1] <= _COLUMNS:
        return
    width = result.shape[-1]
    cut = {
        position: axis
        for position, axis in _ALONG_COLUMNS[op]
        if position < len(args) and args[position] is not None
    }
    weight = args[_ALONG_COLUMNS[op][0][0]]
    if weight.dim() != 2 or not all(
        args[p].dim() and args[p].shape[axis] == width and may_cut(args[p])
        for p, axis in cut.items()
    ):
        return
    for start in range(0, width, _COLUMNS):
        count = min(_COLUMNS, width - start)
        narrow = [
            arg.narrow(cut[position], start, count) if position in cut else arg
            for position, arg in enumerate(args)
        ]
        yield slice(start, start + count), narrow
