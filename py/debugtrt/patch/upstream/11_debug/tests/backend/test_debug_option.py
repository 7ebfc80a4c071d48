import logging
import unittest
from logging.handlers import BufferingHandler

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo import CompilationSettings
from torch_tensorrt.dynamo._engine_cache import BaseEngineCache
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    DYNAMO_ATEN_CONVERTERS,
    dynamo_tensorrt_converter,
)

from ..instrumentation_utils import FRONTENDS, compile_function


class TestDebugOption(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_logs_and_leaves_the_level_alone(self, ir):
        logger, handler = logging.getLogger("torch_tensorrt"), BufferingHandler(10**6)
        logger.addHandler(handler)
        self.addCleanup(logger.removeHandler, handler)
        self.addCleanup(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        compile_function(torch.cos, ir, debug=True)

        text = "\n".join(record.getMessage() for record in handler.buffer)
        self.assertIn("Stage 0 input", text)
        self.assertIn("Converted node block/cos", text)
        self.assertEqual(logger.level, logging.ERROR)

    def test_a_failure_names_its_node(self):
        op = torch.ops.aten.digamma.default

        @dynamo_tensorrt_converter(op)
        def broken(ctx, target, args, kwargs, name):
            raise ValueError("this converter is broken")

        self.addCleanup(DYNAMO_ATEN_CONVERTERS.pop, op)
        with self.assertRaises(ValueError) as raised:
            compile_function(torch.digamma, debug=True)
        self.assertIn("digamma failed", raised.exception.__notes__[0])

    def test_its_engines_are_cached_apart(self):
        gm = torch.fx.symbolic_trace(torch.nn.Tanh())
        plain, debug = (
            BaseEngineCache.get_hash(gm, [], CompilationSettings(debug=debug))
            for debug in (False, True)
        )
        self.assertNotEqual(plain, debug)
