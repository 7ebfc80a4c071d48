"""The share of work in TensorRT, and advice that holds when the model is compiled again."""

import random

import pytest
import torch
from torch import nn

import debugtrt
from support import InBlock, by_export

BLOCKERS = {
    "aten.lgamma.default": torch.lgamma,
    "aten.digamma.default": torch.digamma,
    "aten.erfinv.default": torch.erfinv,
}


def recorded(folder, function, x, **options):
    model = function if isinstance(function, nn.Module) else InBlock(function)
    by_export(
        model, [x], dryrun=True, graph_hooks=[debugtrt.Recorder(folder)], **options
    )
    return debugtrt.load(folder)


def body(x):
    return (x.sin().cos().exp() + 1).tanh() * 2


def test_ops_that_share_a_gap_are_named_together_and_ranked_by_what_goes(tmp_path):
    def mixed(x):
        x = body(x)
        for _ in range(3):
            x = body(torch.lgamma(x).digamma())
        for _ in range(2):
            x = body(torch.erfinv(x))
        return x

    recording = recorded(tmp_path, mixed, torch.rand(2, 8), min_block_size=5)
    advice = [
        (c["ops"], c["engines_saved"]) for c in recording.summary()["change_first"]
    ]
    assert advice == [([*BLOCKERS][:2], 3), (["aten.erfinv.default"], 2)]
    assert "aten.erfinv.default would save 2 engine(s)" in recording.partitions().text


@pytest.mark.parametrize("seed", range(8))
def test_each_claim_holds_when_those_ops_run_in_tensorrt(seed, tmp_path):
    def model(mended):
        def forward(x):
            choose, values = random.Random(seed), [x.cos()]
            for _ in range(36):
                value, roll = choose.choice(values[-2:]), choose.random()
                name = choose.choice([*BLOCKERS])
                other = choose.choice(values[-5:])
                if roll < 0.25:
                    values.append(
                        value.tanh() if name in mended else BLOCKERS[name](value)
                    )
                else:
                    values.append(value * other if roll < 0.6 else value.sin())
            return [value.exp() for value in values[1::3]]

        return forward

    def split(mended):
        folder, size = tmp_path / str(len(list(tmp_path.iterdir()))), 1 + seed % 4
        return recorded(
            folder, model(mended), torch.rand(4), min_block_size=size
        ).partitions()[0]

    before = split(())
    claims = {
        frozenset(saving["ops"]): saving["engines"] for saving in before["savings"]
    }
    for ops in {*claims, *(frozenset([name]) for name in BLOCKERS)}:
        assert max(before["engines"] - split(ops)["engines"], 0) == claims.get(
            ops, 0
        ), ops


def test_work_counts_before_ops(tmp_path):
    torch.manual_seed(0)
    many = InBlock(lambda x: body(body(x.lgamma()).lgamma()).lgamma().flatten(1))
    model = nn.Sequential(nn.Conv2d(8, 8, 3), many, nn.Linear(8 * 36, 1))
    x, left = torch.rand(2, 8, 8, 8), {"torch.ops.aten.convolution.default"}
    whole = recorded(tmp_path / "whole", model, x)
    split = recorded(tmp_path / "split", model, x, torch_executed_ops=left)
    convolution, linear = 2 * 36 * 8 * 8 * 9, 2 * 8 * 36
    summary = split.summary()
    totals = summary["totals"]
    assert totals["multiply_adds"] == convolution + linear
    assert totals["tensorrt_multiply_adds"] == linear
    assert summary["change_first"][0]["ops"] == ["aten.convolution.default"]
    assert "1.37% of the multiply-adds" in summary["headline"]
    assert "1.37% of the 42,048 multiply-adds" in split.partitions().text
    assert "100% -> 1.37% of the multiply-adds" in whole.compare(split)["headline"]


def test_attention_and_dynamic_sizes_count_at_the_example(tmp_path):
    attend = nn.functional.scaled_dot_product_attention
    dynamic = [{2: torch.export.Dim("length", min=2, max=64)}]
    x = torch.rand(1, 2, 10, 8)
    recording = recorded(tmp_path, lambda q: attend(q, q, q) @ q.mT, x, dynamic=dynamic)
    assert recording.summary()["totals"]["multiply_adds"] == 3 * (2 * 10 * 10 * 8)
