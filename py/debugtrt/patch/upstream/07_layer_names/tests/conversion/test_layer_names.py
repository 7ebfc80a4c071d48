import unittest

import torch
from parameterized import parameterized

from ..instrumentation_utils import FRONTENDS, infos_of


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
