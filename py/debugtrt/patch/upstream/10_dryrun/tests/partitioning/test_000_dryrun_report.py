import contextlib
import io
import pathlib
import tempfile
import unittest

import torch
import torch_tensorrt

from ..instrumentation_utils import DEVICE, compile_function


class TestDryRunReport(unittest.TestCase):
    def dry_run(self, dryrun):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            compile_function(lambda x: x.sin().digamma(), dryrun=dryrun)
        return printed.getvalue()

    def test_the_headline_and_the_reason(self):
        text = self.dry_run(True)
        self.assertIn("50.0% of the operators run in TensorRT", text)
        self.assertNotIn("workspace_size", text)
        self.assertIn("2 Total Operators, of which 1 operators are supported", text)
        self.assertIn("torch.ops.aten.digamma.default: 1   no_converter", text)

    def test_a_file_is_never_overwritten(self):
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(2):
                self.dry_run(f"{folder}/report.txt")
            saved = sorted(path.name for path in pathlib.Path(folder).iterdir())
        self.assertEqual(saved, ["report.1.txt", "report.txt"])

    def test_a_dynamic_size_has_its_range(self):
        x, batch = torch.rand(4, 3, device=DEVICE), torch.export.Dim("b", min=3, max=8)
        program = torch.export.export(
            torch.nn.Tanh(), (x,), dynamic_shapes=[{0: batch}]
        )
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            torch_tensorrt.dynamo.compile(program, [x], dryrun=True, min_block_size=1)
        self.assertIn("((min=3, max=8), 3)@float32", printed.getvalue())
