"""A bad size, dtype or option is followed to its maker, and the advice that comes with it holds."""

import pytest
import torch
from torch import nn

import debugtrt
from support import (
    DEVICE,
    RELEASE,
    InBlock,
    by_export,
    extra_pass,
    line_of,
    torch_tensorrt,
)

pytestmark = pytest.mark.usefixtures("stand_in")


def explained(folder, model, inputs, **options):
    with pytest.raises(Exception):  # noqa: B017
        by_export(model, inputs, graph_hooks=[debugtrt.Recorder(folder)], **options)
    recording = debugtrt.load(folder)
    return recording.why(), recording.compile().failed.error.remedy


def assert_right_with(model, inputs, remedy=None, **more):
    options = {
        k: set(v) if type(v) is list else v
        for k, v in (remedy.options if remedy else {}).items()
    }
    compiled = by_export(model, inputs, **{**more, **options})
    inputs = [tensor.to(DEVICE) for tensor in inputs]
    torch.testing.assert_close(compiled(*inputs), model(*inputs))


def keeping(least, most):
    def keep(points, wanted):
        kept = points[wanted]
        if most:
            torch._check(kept.shape[0] >= least)
            torch._check(kept.shape[0] <= most)
        return torch.lgamma(kept).sin() * 2

    return InBlock(keep), [torch.rand(16, 4) + 1, torch.arange(16) < 11]


def stretching(most):
    def stretch(phones, durations):
        frames = phones.tanh().repeat_interleave(durations, dim=0)
        if most:
            torch._check(frames.shape[0] >= 2)
            torch._check(frames.shape[0] <= most)
        return (frames * 2).sin() + 1

    return InBlock(stretch), [torch.randn(3, 4), torch.tensor([2, 1, 3])]


@pytest.mark.skipif(RELEASE != (2, 14), reason="other releases make up other ranges")
@pytest.mark.parametrize(
    ("case", "line", "said", "advised"),
    [
        (
            keeping(10, 12),
            line_of(keeping, "points[wanted]"),
            ["10 to 12", "optimum 16", "allow 6 to 12"],
            keeping(6, 12),
        ),
        (
            stretching(None),
            line_of(stretching, "repeat_interleave"),
            ["range 0 to 0", "torch._check"],
            stretching(64),
        ),
    ],
)
def test_a_size_from_data_leads_to_its_line_and_both_cures_work(
    case, line, said, advised, tmp_path
):
    answer, remedy = explained(tmp_path, *case)
    assert answer.data["node"]["source"] == line
    assert all(words in answer.text for words in said)
    assert_right_with(*case, remedy)
    assert_right_with(*advised)


@pytest.mark.skipif(RELEASE >= (2, 15), reason="later releases keep uint8 in PyTorch")
def test_a_refused_dtype_leads_to_its_cast(tmp_path):
    def encode(image):
        pixels = (image.clamp(0, 1) * 255).to(torch.uint8)
        return pixels.permute(0, 2, 3, 1).flip(1)

    case = InBlock(encode), [torch.full((1, 3, 4, 4), 0.25)]
    answer, remedy = explained(tmp_path, *case)
    assert line_of(encode, "uint8") in dict(answer.rows)["uint8 from"]
    assert_right_with(*case, remedy)


def test_a_dtype_that_no_engine_takes_has_a_workaround(tmp_path):
    def encode(labels):
        return nn.functional.one_hot(labels, 5).to(torch.int16) + 1

    case = InBlock(encode), [torch.tensor([0, 3, 4])]
    assert_right_with(*case, explained(tmp_path, *case)[1])


def test_a_memory_budget_is_named_with_one_that_is_enough(tmp_path):
    case = nn.Sequential(nn.Linear(64, 64), nn.ReLU()), [torch.randn(2, 64)]
    options = {"enable_resource_partitioning": True, "cpu_memory_budget": 200 << 20}
    answer, remedy = explained(tmp_path, *case, **options)
    assert answer.headline.startswith(
        "The compile call is the cause: the option cpu_memory_budget"
    )
    assert_right_with(*case, remedy, **options)


@pytest.mark.parametrize("by_keyword", [True, False])
def test_a_flag_that_was_made_a_tensor(by_keyword, tmp_path):
    class Switch(nn.Module):
        def forward(self, x, gain=2.0, sharpen=False):
            return (x * gain).tanh() if sharpen else x.tanh()

    x = torch.randn(2, 4, device=DEVICE)
    given = {"inputs": [x, 4.0, True]}
    if by_keyword:
        given = {"inputs": [x], "kwarg_inputs": {"gain": 4.0, "sharpen": True}}
    with pytest.raises(Exception):  # noqa: B017
        torch_tensorrt.compile(
            Switch(), **given, graph_hooks=[debugtrt.Recorder(tmp_path)]
        )
    answer = debugtrt.load(tmp_path).why()
    assert "and the bool argument sharpen" in answer.headline
    assert "torch.export.export" in answer.rows[-1][1]


def test_with_no_workaround_the_answer_says_so_and_points_on(tmp_path):
    def careless(gm, settings):
        raise ValueError("no")

    with extra_pass(careless):
        answer, remedy = explained(tmp_path, InBlock(torch.sin), [torch.ones(2)])
    label, text = answer.rows[-1]
    assert remedy is None and label == "next"
    assert all(
        words in text
        for words in ("No workaround is known", "debugtrt fix", "debugtrt reduce")
    )
