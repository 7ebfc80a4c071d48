import unittest

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo.conversion.converter_utils import get_node_name

from .instrumentation_utils import FRONTENDS, Model, built_layers, compile_function


def scaled_add(x):
    return torch.add(x.cos(), x, alpha=2)


class TestLayerNames(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_names_are_unique_and_lead_to_the_source(self, ir):
        with built_layers() as layers:
            compile_function(scaled_add, ir)

        self.assertGreater(len(layers), 2)
        self.assertEqual(len({name for name, _ in layers}), len(layers))
        line = scaled_add.__code__.co_firstlineno + 1
        for name, metadata in layers:
            self.assertIn("block/", name)
            self.assertRegex(metadata, rf"^module=block;.*test_layer_names.py:{line}$")

    def test_switched_off(self):
        with built_layers() as layers:
            compile_function(torch.cos, name_layers=False)
        self.assertEqual(layers, [("[UNARY]-[aten_ops.cos.default]-[block/cos]", "")])

    def test_naming_has_no_side_effects(self):
        graph = torch.export.export(Model(torch.cos), (torch.rand(2),)).graph
        node = graph.output_node().all_input_nodes[0]
        self.assertEqual([get_node_name(node), get_node_name(node)], ["block/cos"] * 2)


if __name__ == "__main__":
    unittest.main()
