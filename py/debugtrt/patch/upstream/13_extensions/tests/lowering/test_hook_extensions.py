import unittest

import torch
from torch_tensorrt.dynamo.instrumentation import extensions

from ..instrumentation_utils import InfoList, compile_function


class NoFolding(extensions.Extension):
    def __init__(self):
        self.infos = InfoList()

    def hooks(self):
        return [self.infos]

    def skips(self, pass_name):
        return pass_name == "constant_fold"


class TestHookExtensions(unittest.TestCase):
    def test_adds_hooks_and_skips_a_pass(self):
        extension = NoFolding()
        extensions.EXTENSIONS.append(extension)
        self.addCleanup(extensions.EXTENSIONS.remove, extension)
        compile_function(
            lambda x: x * torch.ones(4, device=x.device).exp(), dryrun=True
        )

        skipped = [(i.name, i.changed) for i in extension.infos if i.skipped]
        self.assertEqual(skipped, [("constant_fold", False)])
