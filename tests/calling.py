"""Programs that compile well, and go wrong afterwards. The arguments name them."""

import sys
from contextlib import suppress

import torch
from torch.export import Dim

from support import DEVICE, InBlock, by_export, torch_tensorrt


def ones(*shape):
    return torch.ones(shape, device=DEVICE)


def choose(ids, known):
    return torch.where(known, ids, torch.zeros_like(ids)) % 997


def large_ids():
    known = torch.ones(2, dtype=torch.bool, device=DEVICE)
    compiled = by_export(InBlock(choose), [torch.tensor([1, 2]), known])
    for first in (5, 5_000_000_123, 7):
        compiled(torch.tensor([first, 3], device=DEVICE), known)


def too_many_rows():
    rows = Dim("rows", min=2, max=8)
    compiled = by_export(InBlock(torch.sin), [ones(4, 3)], [{0: rows}])
    for _ in range(3):
        with suppress(Exception):
            compiled(ones(64, 3))


def widen(x):
    repeated = x.repeat(2)
    return repeated.sin()


def another_dtype():
    options = {"torch_executed_ops": {torch.ops.aten.repeat.default}}
    compiled = by_export(InBlock(widen), [ones(3).half()], **options)
    with suppress(Exception):
        compiled(ones(3))


def look_up(table, index):
    row = table.index_select(0, index)
    return row.sin()


def bad_index():
    options = {"torch_executed_ops": {torch.ops.aten.index_select.default}}
    compiled = by_export(InBlock(look_up), [ones(3), torch.tensor([1])], **options)
    with suppress(IndexError, RuntimeError):
        compiled(ones(3), torch.tensor([8], device=DEVICE))
    compiled(ones(3), torch.tensor([9], device=DEVICE))


def share(total, parts):
    return total // parts


def save_a_division():
    numbers = [torch.ones(3, dtype=torch.int32, device=DEVICE) for _ in range(2)]
    compiled = by_export(InBlock(share), numbers)
    torch_tensorrt.save(compiled, "division.pt2", arg_inputs=numbers)


def divide_by_zero():
    model = torch_tensorrt.load("division.pt2").module()
    model(ones(3).int(), ones(3).int() - 1)


def save():
    compiled = by_export(InBlock(torch.sin), [ones(3)])
    torch_tensorrt.save(compiled, "model.pt2", arg_inputs=[ones(3)])
    with suppress(Exception):
        torch_tensorrt.load("no cache yet.pt2")
    torch_tensorrt.save(compiled, "model.zip", output_format="zip")


def load():
    model = torch_tensorrt.load("model.pt2").module()
    model(ones(3))
    model(ones(5))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
