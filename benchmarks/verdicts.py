"""Verify's verdict on 20 models of kinds that it was not built on: ten right, and ten wrong.

    python benchmarks/verdicts.py [NAME ...]

The labels are model-labelled. A wrong model has a fault planted in a converter or a pass, or
meets one of upstream's own. Each model is on `cuda`, and its engines are really built.
"""

import contextlib
import os
import sys
from unittest import mock

os.environ.setdefault("DEBUGTRT_STAND_IN", "1")

import debugtrt

# isort: split
import torch
import torch_tensorrt
from torch import nn
from torch.nn import functional as F
from torch_tensorrt import Input
from torch_tensorrt.dynamo import conversion, lowering

aten = torch.ops.aten
HALF, BRAIN = torch.float16, torch.bfloat16


class Model(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_buffer = isinstance(part, torch.Tensor)
            (self.register_buffer if is_buffer else self.add_module)(name, part)

    def forward(self, a, b):
        return self.function(self, a, b)


def compiling(function, a, b, dtype=torch.float32, **parts):
    model = Model(function, **parts).eval().to("cuda", dtype)
    inputs = [
        x
        if isinstance(x, Input)
        else x.to("cuda", dtype if x.is_floating_point() else None)
        for x in (a, b)
    ]
    torch_tensorrt.compile(model, inputs=inputs, min_block_size=1)


def converting(op, change):
    """A converter that is given `change(args)` for the arguments of `op`."""
    usual = conversion.TRTInterpreter.call_function

    def wrong(self, target, args, kwargs):
        return usual(
            self, target, tuple(change(list(args))) if target is op else args, kwargs
        )

    return mock.patch.object(conversion.TRTInterpreter, "call_function", wrong)


@contextlib.contextmanager
def lowering_with(op, change):
    """A pass that does the same to the graph."""

    def wrong(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=op):
            node.args = tuple(change(list(node.args)))
        return gm

    passes = lowering.ATEN_POST_LOWERING_PASSES
    passes.add_pass_with_index(wrong)
    try:
        yield
    finally:
        passes.passes.remove(wrong)


def ids(*shape, **more):
    return Input(shape, dtype=torch.int64, **more)


def experts(m, x, _):
    weights, chosen = m.gate(x).softmax(-1).topk(2)
    every = m.experts(x).view(len(x), 8, -1)
    return (
        every.gather(1, chosen[..., None].expand(-1, -1, 32)) * weights[..., None]
    ).sum(1)


def recommender(m, user, item):
    return (m.users(user) * m.items(item)).sum(-1).sigmoid()


def spectrum(m, x, _):
    return (m.bank(x).square() + 1e-6).log()


def boxes(m, a, b):
    low, high = torch.max(a[:, None, :2], b[:, :2]), torch.min(a[:, None, 2:], b[:, 2:])
    return (high - low).clamp(min=0).prod(-1)


def unet(m, x, time):
    y = F.silu(m.norm(m.down(x)) + time.sin()[:, None, None, None])
    return F.interpolate(y, scale_factor=2, mode="bilinear")


def contrast(m, a, b):
    return (F.normalize(a) @ F.normalize(b).T * 100).log_softmax(-1)


def attend(m, x, mask):
    scores = (x @ x.mT / 8).masked_fill(mask[:, None] == 0, -1e4)
    return scores.softmax(-1) @ x


def average(m, x, _):
    m.mean.mul_(0.9).add_(x.mean(0) * 0.1)
    return x - m.mean


def stepwise(m, x, _):
    return m.out((m.inner(x) * 16).round().clamp(-127, 127) / 16)


def right_experts_in_bfloat16():
    parts = {"gate": nn.Linear(32, 8), "experts": nn.Linear(32, 256)}
    compiling(experts, torch.randn(256, 32), torch.ones(1), BRAIN, **parts)


def right_recommender_from_specs():
    tables = {"users": nn.Embedding(7, 8), "items": nn.Embedding(3, 8)}
    compiling(recommender, ids(16), ids(16), **tables)


def right_log_spectrum_in_half():
    bank = nn.Conv1d(1, 32, 64, 16)
    compiling(spectrum, torch.randn(1, 1, 2048), torch.ones(1), HALF, bank=bank)


def right_box_overlaps():
    compiling(boxes, Input((9, 4)), Input((7, 4)))


def right_diffusion_block_in_half():
    parts = {"down": nn.Conv2d(4, 16, 3, 2, 1), "norm": nn.GroupNorm(4, 16)}
    compiling(
        unet, torch.randn(2, 4, 16, 16), torch.tensor([3.0, 900.0]), HALF, **parts
    )


def right_contrastive_logits_in_bfloat16():
    compiling(contrast, torch.randn(32, 64), torch.randn(32, 64), BRAIN)


def right_padded_attention_from_specs():
    compiling(attend, Input((2, 6, 8)), ids(2, 6))


def right_rounding_between_layers_in_half():
    parts = {"inner": nn.Linear(64, 64), "out": nn.Linear(64, 8)}
    compiling(stepwise, torch.randn(64, 64), torch.ones(1), HALF, **parts)


def right_residual_of_a_solver():
    a = torch.randn(16, 16)
    compiling(lambda m, a, b: a @ (b * 3) / 3 - a @ b, a, a.inverse().contiguous())


def right_one_hot_from_a_spec():
    compiling(
        lambda m, x, label: (F.one_hot(label, 5) * x).sum(-1), Input((4, 5)), ids(4)
    )


def wrong_experts_picked_from_the_bottom():
    with converting(aten.topk.default, lambda args: [*args[:2], -1, False]):
        right_experts_in_bfloat16()


def wrong_table_row_behind_a_spec():
    with lowering_with(aten.mul.Tensor, lambda args: [args[0], args[0]]):
        right_recommender_from_specs()


def wrong_floor_of_a_log_in_half():
    with lowering_with(aten.add.Tensor, lambda args: [args[0], 1e-4]):
        right_log_spectrum_in_half()


def wrong_clamp_that_only_negative_values_show():
    with converting(aten.clamp.default, lambda args: [args[0], -1e9]):
        right_box_overlaps()


def wrong_corners_in_half():
    with converting(
        aten.upsample_bilinear2d.vec, lambda args: [*args[:2], True, args[3]]
    ):
        right_diffusion_block_in_half()


def wrong_temperature_in_bfloat16():
    def warmer(args):
        return [args[0], 85] if args[1] == 100 else args

    with lowering_with(aten.mul.Tensor, warmer):
        right_contrastive_logits_in_bfloat16()


def wrong_mask_behind_a_spec():
    with converting(aten.eq.Scalar, lambda args: [args[0], -1]):
        right_padded_attention_from_specs()


def wrong_running_mean_is_lost():
    compiling(average, torch.randn(4, 8), torch.ones(1), mean=torch.zeros(8))


def wrong_sum_into_an_input_is_lost():
    compiling(lambda m, total, x: total.add_(x).sqrt(), torch.ones(8), torch.rand(8))


def wrong_epsilon_for_small_activations():
    with converting(aten.native_layer_norm.default, lambda args: [*args[:4], 1e-3]):
        x, norm = torch.randn(4, 32) * 0.02, nn.LayerNorm(32)
        compiling(lambda m, x, _: m.norm(x), x, torch.ones(1), HALF, norm=norm)


def main(names):
    cases = [name for name in globals() if name.startswith(("right_", "wrong_"))]
    score = 0
    for name in names or cases:
        torch.manual_seed(0)
        verify = debugtrt.Verify(collect=True)
        with torch.no_grad(), debugtrt.hooks(verify):
            globals()[name]()
        *found, summary = verify.findings
        is_wrong = bool(summary["faults"])
        verdict = (
            "wrong" if is_wrong else "right" if summary["networks"] else "unchecked"
        )
        score += name.startswith(verdict)
        print(f"{name}: {verdict}", flush=True)
        for each in found if not name.startswith(verdict) else ():
            print(f"  {each['kind']}: {each['message']}")
    print(f"{score} of {len(names or cases)}")


if __name__ == "__main__":
    main(sys.argv[1:])
