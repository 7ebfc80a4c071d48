"""Every command and both pages work on pairs of varied models."""

import random

import pytest

from debugtrt.cli import main
from programs import exported
from render.reading import blocks

STEPS = [
    ".relu() * 2 + 1",
    ".lgamma()",
    ".sum(-1, keepdim=True)",
    ".half().float()",
    ".flip(0)",
]


def model(folder, draw):
    lines = [f"    x = x{step}\n" for step in draw.choices(STEPS, k=draw.randint(1, 3))]
    source = f"def block(x):\n    x = x{STEPS[0]}\n{''.join(lines)}    return x\n"
    size = draw.choice([1, 4]), draw.choice([3, 5])
    return str(
        exported(folder, source, [size], min_block_size=draw.choice([1, 3])).path
    )


@pytest.mark.parametrize("seed", range(6))
def test_any_two_models_can_be_shown_and_compared(seed, tmp_path):
    draw, page = random.Random(seed), tmp_path / "page.html"
    before, after = model(tmp_path / "a", draw), model(tmp_path / "b", draw)
    for name in ("why", "summary", "stages", "partitions", "kernels"):
        assert main([name, after]) == 0
    assert main(["check", after, "--baseline", before]) in (0, 1)
    assert main(["report", after, "-o", str(page)]) == 0
    assert main(["compare", before, after, "-o", str(page)]) == 0

    (pair,) = blocks(page)["index"]["pairs"]
    for change in (change for stage in pair["stages"] for change in stage["changes"]):
        was, _, now = change["line"][0].partition(" -> ")
        assert change["nodes"] and not (now and was.endswith(now))


def test_an_edit_far_into_a_call_is_in_sight(tmp_path):
    source = "def block(x):\n    return torch.cat([x] * 12)\n"
    before, after = (exported(tmp_path / str(n), source, [(n, 4)]) for n in (1, 2))
    text = before.compare(after).text
    assert "(12, 4)@float32 -> " in text and "(24, 4)@float32" in text
