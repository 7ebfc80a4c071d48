import copy
import unittest

import torch
from torch_tensorrt.dynamo.instrumentation.lineage import Linker, TrackedNode
from torch_tensorrt.dynamo.instrumentation.node_versions import NodeText


def tracked(number, node):
    text = NodeText(node.name, node.op, str(node.target), "", (), None)
    fields = node.target, node.args, node.kwargs, node.meta.get("val")
    return TrackedNode(number, node, "", text, *fields)


class TestNodeLinks(unittest.TestCase):
    def test_a_copy_of_a_graph_has_the_same_nodes(self):
        graph = torch.export.export(torch.nn.Tanh(), (torch.rand(2),)).graph
        old = [tracked(*pair) for pair in enumerate(graph.nodes)]
        new = list(copy.deepcopy(graph).nodes)

        linker = Linker(old, {"": new})
        linker.link()
        self.assertEqual([linker.kept[node] for node in new], old)
