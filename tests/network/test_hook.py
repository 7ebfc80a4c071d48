"""`info.network`."""

import logging
import random

import numpy as np
import pytest
import torch

from network.converters import converting_double, double, squaring
from support import PATHS, RELEASE, InBlock, by_export, torch_tensorrt

X = torch.tensor([[1.0, -3.0], [4.0, 5.0]])


class Networks(dict):
    """A hook that keeps each network by its event's phase."""

    def __call__(self, gm, info):
        if info.network is not None:
            self[info.phase.value] = info.network


@pytest.mark.parametrize("path", PATHS)
def test_a_network_is_given_before_and_after_the_build_and_outlives_it(path, stand_in):
    model, x, networks = InBlock(lambda x: x * 3 + 0.5), X.bfloat16(), Networks()
    PATHS[path](model, [x], graph_hooks=[networks])
    assert list(networks) == ["submodule", "conversion"]
    for network in networks.values():
        torch.testing.assert_close(network.run(x), (model(x),))


@pytest.mark.parametrize("whole", [False, True])
def test_a_dry_run_gives_one_when_asked(whole):
    networks = Networks()
    options = {"dryrun": True, "require_full_compilation": whole}
    by_export(InBlock(torch.relu), [X], graph_hooks=[networks], **options)
    (network,) = networks.values()
    assert network.run(X)[0].tolist() == [[1, 0], [4, 5]]


def test_nodes_have_their_results_layers_and_converters():
    networks = Networks()
    with converting_double(squaring) as converter:
        model = InBlock(lambda x: double(x).neg())
        by_export(model, [X], dryrun=True, graph_hooks=[networks])
    network = networks["submodule"]
    node = network.nodes["double"]
    assert node.converter is converter
    assert [(layer.type, layer.outputs) for layer in node.layers] == [
        ("ELEMENTWISE", (node.result,))
    ]
    assert network.nodes["neg"].result is network.outputs[0]


def test_a_failed_build_gives_its_network():
    def only_for_two_rows(net, x):
        layer = net.add_shuffle(x)
        layer.reshape_dims = (2, 2)
        return squaring(net, layer.get_output(0))

    rows, networks = torch.export.Dim("rows", min=3, max=5), Networks()
    with converting_double(only_for_two_rows), pytest.raises(Exception, match="build"):
        by_export(
            InBlock(double), [torch.ones(4, 2)], [{0: rows}], graph_hooks=[networks]
        )
    torch.testing.assert_close(networks["conversion"].run(X), (X * X,))


def test_a_graph_that_does_not_convert_gives_none():
    networks = Networks()
    with converting_double(lambda net, x: None):
        by_export(InBlock(double), [X], dryrun=True, graph_hooks=[networks])
    assert not networks


def test_doubles_are_truncated_as_in_the_engine():
    networks = Networks()
    options = {"dryrun": True, "truncate_double": True, "graph_hooks": [networks]}
    by_export(InBlock(torch.neg), [X.double()], **options)
    torch.testing.assert_close(networks["submodule"].run(X), (-X,))


def test_converting_on_demand_leaves_no_trace(caplog):
    registry = torch_tensorrt.dynamo.conversion.DYNAMO_CONVERTERS
    states = []

    def drawing(net, x):
        random.random(), np.random.rand(), torch.rand(1)
        return squaring(net, x)

    def state(gm):
        return (
            gm.code,
            [dict(node.meta.get("nn_module_stack", {})) for node in gm.graph.nodes],
            id(registry.compilation_settings),
            (
                random.getstate(),
                np.random.get_state()[2],
                torch.get_rng_state().tolist(),
            ),
            len(caplog.records),
        )

    def hook(gm, info):
        if info.phase == "submodule":
            states.extend([state(gm), info.network, state(gm)])

    with converting_double(drawing), caplog.at_level(logging.DEBUG, "torch_tensorrt"):
        by_export(InBlock(double), [X], dryrun=True, graph_hooks=[hook])
    before, network, after = states
    assert network is not None
    assert before == after


@pytest.mark.skipif(RELEASE < (2, 15), reason="torch.cond is converted from 2.15")
def test_a_cond_and_the_nodes_of_its_branches():
    networks = Networks()
    model = InBlock(lambda x: torch.cond(x.sum() > 0, torch.neg, torch.abs, (x,)))
    by_export(model, [X], dryrun=True, graph_hooks=[networks])
    network = networks["submodule"]
    torch.testing.assert_close(network.run(X), (-X,))
    torch.testing.assert_close(network.run(-X), (X.abs(),))
    assert "true_graph_0/neg" in network.nodes
