import logging
import unittest
from logging.handlers import BufferingHandler

import torch
from parameterized import parameterized

from .instrumentation_utils import FRONTENDS, compile_function


class TestDebugOption(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_logs_and_leaves_the_level_alone(self, ir):
        logger, handler = logging.getLogger("torch_tensorrt"), BufferingHandler(10**6)
        logger.addHandler(handler)
        self.addCleanup(logger.removeHandler, handler)
        level = logger.level
        compile_function(torch.cos, ir, debug=True)

        text = "\n".join(record.getMessage() for record in handler.buffer)
        self.assertIn("Stage 0 input", text)
        self.assertIn("Converted node block/cos", text)
        self.assertEqual(logger.level, level)


if __name__ == "__main__":
    unittest.main()
