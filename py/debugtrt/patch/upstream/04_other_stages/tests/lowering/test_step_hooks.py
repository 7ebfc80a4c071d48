import unittest

import torch

from ..instrumentation_utils import DEVICE, compile_function, infos_of


class TestStepHooks(unittest.TestCase):
    def test_steps_say_how_they_change_the_signature(self):
        changes = {info.name: info.changes_signature for info in infos_of(torch.cos)}
        self.assertEqual(changes["run_decompositions"], "functionalized")
        self.assertEqual(changes["module"], "unlifted")
        self.assertIsNone(changes["constant_fold"])

    def test_the_backends_own_steps(self):
        infos = infos_of(torch.cos, "torch_compile")
        self.assertIn("repair_input_aliasing", infos.names("pre_lowering"))

    def test_weights_are_given_until_they_are_unlifted(self):
        counts = {}

        def count(gm, info):
            counts[info.name] = len(info.weights)

        compile_function(torch.nn.Linear(4, 4).to(DEVICE), graph_hooks=count)
        self.assertEqual((counts["run_decompositions"], counts["module"]), (2, 0))
