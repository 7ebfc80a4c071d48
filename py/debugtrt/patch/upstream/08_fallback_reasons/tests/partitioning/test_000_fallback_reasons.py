import unittest

import torch
from torch_tensorrt.dynamo import CompilationSettings, partitioning
from torch_tensorrt.dynamo.instrumentation.decisions import noting_decisions

from ..instrumentation_utils import BlockModel


class TestFallbackReasons(unittest.TestCase):
    def test_each_node_has_its_reason(self):
        model = BlockModel(lambda x: x.sin().digamma().floor())
        gm = torch.export.export(model, (torch.rand(2),)).graph_module
        nodes = [node for node in gm.graph.nodes if node.op == "call_function"]
        excluded = {"torch.ops.aten.floor.default"}
        settings = CompilationSettings(torch_executed_ops=excluded)

        with noting_decisions(gm.graph, settings) as decisions:
            partitioning.get_graph_converter_support(gm, excluded)
        self.assertEqual(
            [decisions.reason_for(node)[0] for node in nodes],
            ["block_too_small", "no_converter", "excluded_by_user"],
        )
