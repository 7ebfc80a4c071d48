import copy
import unittest
from unittest import mock

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo import CompilationSettings
from torch_tensorrt.dynamo.conversion import TRTInterpreter
from torch_tensorrt.dynamo.conversion.converter_utils import get_node_name

from ..instrumentation_utils import FRONTENDS, BlockModel, compile_function


def metadata_of(function, ir="dynamo", **options):
    found, construct = [], TRTInterpreter._construct_trt_network_def

    def construct_and_read(self):
        construct(self)
        net = self.ctx.net
        found.extend(net[index].metadata for index in range(net.num_layers))

    name = "_construct_trt_network_def"
    with mock.patch.object(TRTInterpreter, name, construct_and_read):
        compile_function(function, ir, **options)
    return found


class TestLayerMetadata(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_leads_to_the_source(self, ir):
        (metadata,) = metadata_of(torch.cos, ir)
        expected = r"^module=block;node=cos;source=instrumentation_utils\.py:\d+$"
        self.assertRegex(metadata, expected)

    def test_switched_off(self):
        self.assertEqual(metadata_of(torch.cos, name_layers=False), [""])
        self.assertFalse(copy.copy(CompilationSettings(name_layers=False)).name_layers)

    def test_naming_a_node_has_no_side_effects(self):
        graph = torch.export.export(BlockModel(torch.cos), (torch.rand(2),)).graph
        node = graph.output_node().all_input_nodes[0]
        self.assertEqual([get_node_name(node), get_node_name(node)], ["block/cos"] * 2)
