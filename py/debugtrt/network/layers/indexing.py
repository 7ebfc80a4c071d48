"""Layers that read, write or find elements by index."""

from __future__ import annotations

import torch
from torch import Tensor

from ..errors import UndefinedResult
from ..records import DTYPES, NetworkLayer
from .table import along, choose, means

# One tensor of positions for each of the first axes, as in `data[rows, columns]`.
Index = list[Tensor]


def _own_positions(shape: torch.Size, axes: int) -> Index:
    return [along(torch.arange(shape[a]), a, len(shape)) for a in range(axes)]


def _element_index(indices: Tensor, axis: int) -> Index:
    index = _own_positions(indices.shape, indices.dim())
    index[axis] = indices.long()
    return index


def _nd_index(indices: Tensor, batch_axes: int) -> Index:
    return [*_own_positions(indices.shape[:-1], batch_axes), *indices.long().unbind(-1)]


def _inside(data: Tensor, index: Index) -> Tensor:
    """Which entries of `index` lie in `data`. A negative one counts from the end."""
    inside = torch.tensor(True)
    for positions, length in zip(index, data.shape, strict=False):
        inside = inside & (positions >= -length) & (positions < length)
    return inside


def _read(data: Tensor, index: Index) -> Tensor:
    """`data[index]`, with the zeros that TensorRT stores for a read out of bounds."""
    inside = _inside(data, index)
    if inside.all():
        return data[tuple(index)]
    result = data.new_zeros((*inside.shape, *data.shape[len(index) :]))
    result[inside] = data[tuple(each.expand(inside.shape)[inside] for each in index)]
    return result


def take(data: Tensor, axis: int, indices: Tensor) -> Tensor:
    """Replace one axis of `data` with the axes of `indices`."""
    axis %= data.dim()
    rows = _read(data.movedim(axis, 0), [indices.long().flatten()]).movedim(0, axis)
    return rows.reshape((*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]))


def _gather_slices(data: Tensor, indices: Tensor, axis: int, batch: int) -> Tensor:
    if not batch:
        return take(data, axis, indices)
    (count,) = torch.broadcast_shapes(data.shape[:1], indices.shape[:1])
    return torch.stack(
        [
            take(data[i % len(data)], axis - 1, indices[i % len(indices)])
            for i in range(count)
        ]
    )


def _gather_elements(data: Tensor, indices: Tensor, axis: int, batch: int) -> Tensor:
    return _read(data, _element_index(indices, axis))


def _gather_nd(data: Tensor, indices: Tensor, axis: int, batch: int) -> Tensor:
    return _read(data, _nd_index(indices, batch))


GATHERS = {"DEFAULT": _gather_slices, "ELEMENT": _gather_elements, "ND": _gather_nd}


@means("GATHER", "IGatherLayer")
def gather(
    data: Tensor,
    indices: Tensor,
    *,
    mode: str,
    axis: int,
    num_elementwise_dims: int,
    layer: NetworkLayer,
) -> Tensor:
    stated = layer.inputs[0].shape if layer.inputs[0] else None
    indexed = {axis: indices}
    if mode == "ND":
        indexed = dict(enumerate(indices.unbind(-1), num_elementwise_dims))
    for each, positions in indexed.items():
        if stated and stated[each] == -1 and (positions < 0).any():
            raise UndefinedResult(
                f"it has a negative index for axis {each}, whose length is dynamic."
            )
    return choose(mode, GATHERS)(data, indices, axis, num_elementwise_dims)


@means("SCATTER", "IScatterLayer")
def scatter(
    data: Tensor, indices: Tensor, updates: Tensor, *, mode: str, axis: int
) -> Tensor:
    """If an element is written several times, the last write wins, as in PyTorch on a CPU.

    On a GPU, neither PyTorch nor TensorRT defines the order, so repeated writes are the model's
    fault and not the converter's.
    """
    if choose(mode, {"ELEMENT": False, "ND": True}):
        index = _nd_index(indices, 0)
    else:
        index = _element_index(indices, axis)
    inside = _inside(data, index)
    if not inside.all():
        raise UndefinedResult(
            f"it writes outside a tensor of shape {tuple(data.shape)}."
        )
    rest = data.shape[len(index) :]
    if updates.shape != (*inside.shape, *rest):
        raise UndefinedResult(
            f"its indices call for updates of shape {(*inside.shape, *rest)}, and it has "
            f"{tuple(updates.shape)}."
        )
    result = data.clone(memory_format=torch.contiguous_format)
    if updates.numel():
        flat = torch.zeros(inside.shape, dtype=torch.int64)
        for positions, length in zip(index, data.shape, strict=False):
            flat = flat * length + positions % length
        rows = updates.reshape(-1, rest.numel())
        targets = flat.reshape(-1, 1).expand(rows.shape)
        result.view(-1, rest.numel()).scatter_(0, targets, rows)
    return result


@means("NON_ZERO", "INonZeroLayer")
def non_zero(x: Tensor, *, indices_type: str = "INT32") -> Tensor:
    return x.nonzero().T.to(DTYPES[indices_type])


@means("ONE_HOT", "IOneHotLayer")
def one_hot(indices: Tensor, values: Tensor, depth: Tensor, *, axis: int) -> Tensor:
    classes = torch.where(indices < 0, indices + int(depth), indices)
    hot = classes.unsqueeze(-1) == torch.arange(int(depth))
    return torch.where(hot, values[1], values[0]).movedim(-1, axis)
