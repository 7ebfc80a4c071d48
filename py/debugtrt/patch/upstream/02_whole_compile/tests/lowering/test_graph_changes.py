import unittest

import torch
from torch_tensorrt.dynamo.instrumentation.hook_info import GraphHookError

from ..instrumentation_utils import compile_function, infos_of


class TestGraphChanges(unittest.TestCase):
    def test_only_stages_that_change_the_graph_say_so(self):
        infos = infos_of(lambda x: x * torch.ones(4, device=x.device).exp())
        changed = {info.name: info.changed for info in infos}
        self.assertTrue(changed["constant_fold"])
        self.assertFalse(changed["fuse_prims_broadcast"])

    def test_editing_the_graph_is_an_error(self):
        def edit(gm, info):
            gm.graph.output_node().all_input_nodes[0].target = torch.sin

        with self.assertRaisesRegex(GraphHookError, "edit.*edited the graph"):
            compile_function(torch.cos, graph_hooks=[edit])
