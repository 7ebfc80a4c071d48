import unittest

import torch
from parameterized import parameterized

from .instrumentation_utils import compile_function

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


if __name__ == "__main__":
    unittest.main()
