import unittest
from unittest import mock

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo import CompilationSettings
from torch_tensorrt.dynamo._engine_cache import BaseEngineCache
from torch_tensorrt.dynamo.conversion import TRTInterpreter

from ..instrumentation_utils import FRONTENDS, compile_function, infos_of


class TestLayerNames(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_names_are_unique_and_lead_to_the_node(self, ir):
        infos = infos_of(lambda x: torch.add(x.cos(), x, alpha=2), ir)
        (build,) = (info for info in infos if info.is_build)
        names = [layer.name for layers in build.layers.values() for layer in layers]

        self.assertGreater(len(names), 2)
        self.assertEqual(len(set(names)), len(names))
        for node, layers in build.layers.items():
            for layer in layers:
                self.assertIn(f"block/{node}", layer.name)

    def test_refit_finds_weights_under_their_usual_names(self):
        def convolve(x):  # its converter names constants after the kernel's tensor
            return torch.conv1d(x[:, None], torch.add(x[:, None], x[:, None], alpha=2))

        def weight_names(**options):
            names = []

            def collect(interpreter, *args, **kwargs):
                net = interpreter.ctx.net
                layers = map(net.get_layer, range(net.num_layers))
                names.extend(x.name for x in layers if x.type.name == "CONSTANT")
                raise InterruptedError  # the network is all that this test needs

            method = "_populate_trt_builder_config"
            with mock.patch.object(TRTInterpreter, method, collect):
                with self.assertRaises(InterruptedError):
                    compile_function(convolve, immutable_weights=False, **options)
            return names

        usual = weight_names(name_layers=False)
        self.assertGreater(len(usual), 1)
        self.assertEqual(weight_names(), usual)

    def test_an_engine_without_names_has_its_own_cache_key(self):
        gm = torch.fx.symbolic_trace(torch.nn.Tanh())
        named, unnamed = (
            BaseEngineCache.get_hash(gm, [], CompilationSettings(name_layers=option))
            for option in (True, False)
        )
        self.assertNotEqual(named, unnamed)
