"""A program for `debugtrt fix`. Each argument names a compile for it to start."""

import contextlib
import os
import sys
import time

import torch
import torch.nn.functional as F
import torch_tensorrt

from support import DEVICE, InBlock, by_export


def two_failures():
    def both(image, scores):
        small = F.interpolate(image.relu(), size=(3, 3), mode="area")
        return small.sin(), scores.sigmoid().topk(8).values * 2

    dynamic = [{2: torch.export.Dim("height", min=6, max=16)}, None]
    by_export(InBlock(both), [torch.randn(1, 2, 8, 8), torch.randn(64)], dynamic)


def _own_op(name, convert):
    """The program's own op, with a converter that exists only in its process."""
    library = torch.library.custom_op(
        f"fixing::{name}", mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    op = library(lambda x: x.sigmoid())
    op.register_fake(torch.empty_like)
    target = getattr(torch.ops.fixing, name).default
    torch_tensorrt.dynamo.conversion.dynamo_tensorrt_converter(target)(convert)
    return op


def wrong_numbers():
    op = _own_op("forgets", lambda ctx, target, args, kwargs, name: args[0])
    excluded = {"torch.ops.aten.cos.default"}
    model = InBlock(lambda x: op(x + 1).cos())
    by_export(model, [torch.randn(2, 8)], torch_executed_ops=excluded)


def crash():
    op = _own_op("crashes", lambda *_: os.abort())
    by_export(InBlock(lambda x: op((x + 1).sin() + 2)), [torch.randn(2, 8)])


def crash_or_hang():
    def convert(ctx, *_):
        time.sleep(600 if ctx.compilation_settings.disable_tf32 else 0)
        os.abort()

    op = _own_op("stops", convert)
    by_export(InBlock(lambda x: op(x + 1)), [torch.randn(2, 8)])


def invalid_size():
    def halve_and_double(x):
        return torch.cat([x, F.interpolate(F.avg_pool1d(x, 2), scale_factor=2)], 1)

    dynamic = [{2: torch.export.Dim.AUTO(min=9, max=20)}]
    by_export(InBlock(halve_and_double), [torch.rand(1, 2, 12)], dynamic)


def too_small():
    by_export(InBlock(lambda x: x.sin().lgamma()), [torch.rand(4)], min_block_size=5)


def hopeless():
    def count_hits(x, mask):
        where = mask.nonzero().squeeze(1)
        return x.scatter_add(0, where, where.float())

    with contextlib.suppress(RuntimeError):
        by_export(InBlock(count_hits), [torch.randn(16), torch.arange(16) % 3 == 0])


def autocast_overflows():
    model = InBlock(lambda x: (x * x).sqrt())
    half = {"enable_autocast": True, "autocast_low_precision_type": torch.float16}
    by_export(model, [torch.full((4,), 300.0)], **half)


def sound():
    by_export(InBlock(torch.relu), [torch.randn(4)])


def unchecked():
    """PyTorch refuses the example, so Verify has nothing to compare with."""
    by_export(InBlock(lambda x: x[(x * 9).long()]), [torch.ones(4)])


def two_graphs():
    def steps(scores):
        best = scores.sigmoid().topk(8).values
        torch._dynamo.graph_break()
        return best.tanh().sort(0).values

    compiled = torch.compile(steps, backend="tensorrt", options={"min_block_size": 1})
    compiled(torch.randn(64, device=DEVICE))


def no_fork():
    """As on a GPU, and on Windows."""
    vars(os).pop("fork", None)


if __name__ == "__main__":
    print("The program starts.", flush=True)
    for case in sys.argv[1:]:
        globals()[case]()
