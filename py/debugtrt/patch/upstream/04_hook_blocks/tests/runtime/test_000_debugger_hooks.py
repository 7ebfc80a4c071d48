import tempfile
import unittest

import torch
import torch_tensorrt

from ..instrumentation_utils import DEVICE, BlockModel, InfoList, compile_function


class TestDebuggerHooks(unittest.TestCase):
    def debugger(self, hook):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return torch_tensorrt.dynamo.Debugger(
            "error",
            engine_builder_monitor=False,
            logging_dir=folder.name,
            graph_hooks=hook,
        )

    def refit(self, compiled, function):
        x = torch.rand(2, 4, device=DEVICE)
        program = torch.export.export(BlockModel(function), (x,))
        return torch_tensorrt.dynamo.refit_module_weights(compiled, program)

    def test_covers_the_compiles_inside_and_no_others(self):
        infos = InfoList()
        with self.debugger(infos):
            compile_function(torch.cos)
        compile_function(torch.cos)
        self.assertEqual(infos.names("compiled"), ["compiled"])

    @unittest.skipUnless(torch.cuda.is_available(), "refit needs a loaded engine")
    def test_refit(self):
        old, new = (torch.nn.Linear(4, 4).cuda() for _ in range(2))
        compiled, infos = compile_function(old, immutable_weights=False), InfoList()
        with self.debugger(infos):
            self.refit(compiled, new)
        self.assertEqual(infos.names("submodule"), ["_run_on_acc_0"])
        self.assertEqual(infos[-1].phase, "compiled")

    def test_a_refit_that_fails(self):
        compiled, infos = compile_function(torch.cos), InfoList()
        compiled._run_on_acc_0.settings.immutable_weights = False
        with self.debugger(infos), self.assertRaisesRegex(AssertionError, "compatible"):
            self.refit(compiled, lambda x: x.cos().digamma().sin())
        self.assertEqual(infos.names("partition"), ["fast_partition", "compile"])
        self.assertIsInstance(infos[-1].error, AssertionError)

    def test_refused_on_the_torchscript_front_end(self):
        with self.assertRaisesRegex(ValueError, "TorchScript"):
            compile_function(torch.cos, "ts", graph_hooks=InfoList())
