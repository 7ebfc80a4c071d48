import unittest

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo.conversion.converter_utils import get_node_io

from ..instrumentation_utils import compile_function

LOGGER = "torch_tensorrt.dynamo.conversion._TRTInterpreter"


class TestNodeIO(unittest.TestCase):
    @parameterized.expand(
        [
            ("list", lambda x: torch.cat([x, x.sin()]), "sin: (2, 4)@torch.float32]"),
            ("keyword", lambda x: torch.add(x, x, alpha=3), "alpha=3) | Outputs: ("),
        ]
    )
    def test_arguments_are_shown(self, _, function, expected):
        with self.assertLogs(LOGGER, "INFO") as logs:
            compile_function(function)
        self.assertIn(expected, "\n".join(logs.output))

    def test_a_constant_is_looked_up_in_the_mapping(self):
        node = torch.fx.Graph().get_attr("weight")
        text = get_node_io(node, {"weight": ((3, 2), "torch.float16")})
        self.assertEqual(text, "Inputs: () | Outputs: (weight: (3, 2)@torch.float16)")
