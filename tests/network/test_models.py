"""Whole models, through the real converters."""

import pytest
import torch
from torch.utils import _pytree as pytree

import models
from support import DEVICE, RELEASE, Applying, by_export

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def as_module(network):
    def run(*inputs):
        outputs = [y.to(DEVICE) for y in network.run(*(x.cpu() for x in inputs))]
        return outputs if len(outputs) > 1 else outputs[0]

    return Applying(run)


@pytest.mark.parametrize(
    ("family", "dtype", "tolerance"),
    [
        ("resnet", torch.float32, 1e-4),
        ("llama", torch.float32, 1e-4),
        ("bert", torch.bfloat16, 0.1),
        ("vit", torch.float16, 0.02),
    ],
)
def test_the_network_of_a_model_computes_what_the_model_does(family, dtype, tolerance):
    model, inputs = models.FAMILIES[family]()
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    with torch.no_grad():
        expected = model.to(dtype)(*inputs)
    networks = {}

    def keep(gm, info):
        if info.network is not None:
            networks[info.graph_path] = info.network

    compiled = by_export(model, inputs, dryrun=True, graph_hooks=[keep])
    # 2.11 decomposes attention with these models' masks, and can't convert its softmax.
    assert len(networks) == 1 or (RELEASE == (2, 11) and len(networks) == 2)
    for path, network in networks.items():
        setattr(compiled, path, as_module(network))
    outputs = compiled(*(x.to(DEVICE) for x in inputs))
    torch.testing.assert_close(
        [output.cpu() for output in pytree.tree_leaves(outputs)],
        pytree.tree_leaves(expected),
        atol=tolerance,
        rtol=tolerance,
    )
