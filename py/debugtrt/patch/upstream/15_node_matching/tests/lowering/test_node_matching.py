import unittest

import torch
from torch_tensorrt.dynamo.instrumentation.matching import NodeMatcher

from ..instrumentation_utils import compile_function


class TestNodeMatching(unittest.TestCase):
    def test_folding_removes_nodes_and_partitioning_does_not(self):
        matcher, removed = NodeMatcher(), {}

        def match(gm, info):
            changes = matcher.update(gm, info.graph_path)
            removed[info.name] = [node.text.name for node in changes.removed]

        compile_function(
            lambda x: x * torch.ones(4, device=x.device).exp(), graph_hooks=match
        )
        self.assertIn("exp", removed["constant_fold"])
        self.assertNotIn("mul", removed["fast_partition"])
