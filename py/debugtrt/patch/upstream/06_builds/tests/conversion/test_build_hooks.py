import unittest

import torch

from ..instrumentation_utils import compile_function, infos_of


class TestBuildHooks(unittest.TestCase):
    def test_each_build_has_its_nodes_layers(self):
        infos = infos_of(lambda x: x.sin().digamma().cos())
        first, second = (info for info in infos if info.is_build)
        self.assertEqual((set(first.layers), set(second.layers)), ({"sin"}, {"cos"}))
        self.assertEqual(first.layers["sin"][0].shapes, ((2, 4),))

    def test_the_network_is_there_for_the_call_only(self):
        kept = []

        def read(gm, info):
            if info.is_build:
                kept.extend([info, info.context.converted_nodes["cos"].converter])

        compile_function(torch.cos, graph_hooks=read)
        self.assertIsNone(kept[0].context)
        self.assertEqual(kept[1].__name__, "aten_ops_cos")
