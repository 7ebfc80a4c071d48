import pickle
import unittest

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo import CompilationSettings
from torch_tensorrt.dynamo.instrumentation.hooks import GraphHookError
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

from .instrumentation_utils import FRONTENDS, compile_function


class TestGraphHooks(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_called_after_each_pass(self, ir):
        names = []
        compile_function(torch.cos, ir, graph_hooks=lambda gm, i: names.append(i.name))
        passes = [p.__name__ for p in ATEN_POST_LOWERING_PASSES.passes]
        start = names.index(passes[0])
        self.assertEqual(names[start : start + len(passes)], passes)

    def test_editing_the_graph_is_an_error(self):
        def edit(gm, info):
            gm.graph.output_node().all_input_nodes[0].target = torch.sin

        with self.assertRaisesRegex(GraphHookError, "edit.*edited the graph"):
            compile_function(torch.cos, graph_hooks=[edit])

    def test_a_wrong_signature_is_refused(self):
        with self.assertRaisesRegex(TypeError, "two arguments"):
            compile_function(torch.cos, graph_hooks=[lambda gm: None])

    def test_not_pickled(self):
        settings = CompilationSettings(graph_hooks=[lambda gm, info: None])
        self.assertEqual(pickle.loads(pickle.dumps(settings)).graph_hooks, ())


if __name__ == "__main__":
    unittest.main()
