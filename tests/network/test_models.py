"""Whole models, through the real converters."""

import pytest
import torch
from torch.utils import _pytree as pytree

import models
from support import by_export

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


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
    networks = []

    def keep(gm, info):
        if info.network is not None:
            networks.append(info.network)

    by_export(model, inputs, dryrun=True, graph_hooks=[keep])
    (network,) = networks
    torch.testing.assert_close(
        list(network.run(*inputs)),
        pytree.tree_leaves(expected),
        atol=tolerance,
        rtol=tolerance,
    )
