import unittest

import torch

from ..instrumentation_utils import DEVICE, infos_of


class TestStepHooks(unittest.TestCase):
    def test_unlifting_is_a_stage_and_no_pass(self):
        infos = infos_of(torch.nn.Linear(4, 4).to(DEVICE))
        (unlifting,) = (info for info in infos if info.name == "module")
        self.assertTrue(unlifting.changed)
        self.assertFalse(unlifting.is_pass)

    def test_the_backends_own_steps(self):
        infos = infos_of(torch.cos, "torch_compile")
        self.assertIn("repair_input_aliasing", infos.names("pre_lowering"))
