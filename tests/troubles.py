"""Small models on which Torch-TensorRT goes wrong, one for each kind of fault.

Each gives the arguments of `support.by_export`: (model, inputs) or (model, inputs, dynamic).
"""

import pytest
import torch
from torch.export import Dim
from torch.nn import functional

from models import FirstOutput
from support import RELEASE, InBlock


def _batch():
    return [{0: Dim("rows", min=2, max=12)}]


def in_decomposition():
    def tally(bins, chosen):
        index = torch.nonzero(chosen)[:, 0]
        return torch.scatter_add(bins, 0, index, index.to(bins.dtype))

    return InBlock(tally), [torch.zeros(10), torch.arange(10) > 6]


def in_converter():
    def shrink(image):
        bright = image.exp()
        return functional.interpolate(bright, size=(2, 2), mode="area")

    return InBlock(shrink), [torch.rand(1, 3, 9, 9)], [{2: Dim("rows", min=5, max=12)}]


def in_a_lazily_checked_layer():
    def leaders(votes):
        top = torch.topk(votes.tanh(), 3).values
        return top * 5

    return InBlock(leaders), [torch.randn(20)]


def at_an_engine_input():
    def narrow(counts):
        small = (counts * 2).to(torch.int16)
        return small + 7

    return InBlock(narrow), [torch.arange(6)]


def in_the_build():
    import transformers

    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 24}
    ids = {"vocab_size": 50, "bos_token_id": 1, "eos_token_id": 1}
    config = transformers.GPT2Config(use_cache=False, **sizes, **ids)
    return FirstOutput(transformers.GPT2Model(config)), [torch.arange(12)[None]]


def bool_output():
    return InBlock(lambda x: (x.tanh(), x.size(0) > 3)), [torch.randn(5, 2)], _batch()


def slice_assignment():
    def overwrite(x):
        doubled = x.repeat(2, 1)
        doubled[: x.size(0)] = x.cos()
        return doubled

    return InBlock(overwrite), [torch.randn(3, 4)], _batch()


def repeated_layer_name():
    return InBlock(lambda x: torch.add(x.cos(), x, alpha=2)), [torch.randn(3, 4)]


def four_fallbacks():
    """With `FOUR_FALLBACKS`, one node is left to PyTorch for each of four reasons."""

    def staged(x):
        x = x.exp().sqrt().sin()
        x = torch.digamma(x)
        x = x.tanh()
        x = x.floor()
        x = functional.max_pool2d(x, 3, dilation=2)
        return x.cos().abs().exp()

    return InBlock(staged), [torch.rand(1, 1, 12, 12)]


FOUR_FALLBACKS = {
    "torch_executed_ops": {"torch.ops.aten.floor.default"},
    "min_block_size": 2,
}


# The first release on which a model above compiles.
_MENDED_IN = {in_decomposition: (2, 15), in_a_lazily_checked_layer: (2, 15)}


def skip_if_mended(trouble):
    if _MENDED_IN.get(trouble, (99,)) <= RELEASE:
        pytest.skip(f"{trouble.__name__} compiles on this release")
