import unittest
from unittest import mock

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

from .instrumentation_utils import FRONTENDS, compile_function


class TestStageHooks(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_from_input_to_compiled(self, ir):
        seen = []
        compile_function(torch.cos, ir, graph_hooks=lambda gm, info: seen.append(info))
        phases = [info.phase.value for info in seen]
        self.assertEqual((phases[0], phases[-1]), ("input", "compiled"))
        self.assertEqual(phases.count("decomposition"), 1)
        self.assertEqual([info.index for info in seen], list(range(len(seen))))

    def test_a_failure_is_the_last_event(self):
        def broken(gm, settings):
            raise ValueError

        seen = []
        with mock.patch.object(ATEN_POST_LOWERING_PASSES, "passes", [broken]):
            with self.assertRaises(ValueError) as raised:
                compile_function(torch.cos, graph_hooks=lambda gm, i: seen.append(i))
        self.assertEqual(seen[-1].name, "broken")
        self.assertIs(seen[-1].error, raised.exception)


if __name__ == "__main__":
    unittest.main()
