import unittest
import warnings
from unittest import mock

import torch
import torch_tensorrt
from parameterized import parameterized
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

from ..instrumentation_utils import (
    DEVICE,
    FRONTENDS,
    InfoList,
    compile_function,
    infos_of,
)


def broken(gm, settings):
    raise RuntimeError("this pass is broken")


class TestCompileHooks(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_from_input_to_compiled(self, ir):
        infos = infos_of(torch.cos, ir)
        self.assertEqual((infos[0].phase, infos[-1].phase), ("input", "compiled"))
        self.assertEqual([info.index for info in infos], list(range(len(infos))))
        self.assertEqual(len({info.compile_id for info in infos}), 1)

    def test_the_aot_autograd_path_has_a_decomposition(self):
        infos = infos_of(torch.cos, "torch_compile", use_distributed_mode_trace=True)
        self.assertEqual(infos.names("decomposition"), ["aot_autograd"])

    @mock.patch.object(ATEN_POST_LOWERING_PASSES, "passes", [broken])
    def test_a_failure_is_the_last_event(self):
        infos = InfoList()
        with self.assertRaises(RuntimeError) as raised:
            compile_function(torch.cos, graph_hooks=infos)
        self.assertEqual(infos[-1].name, "broken")
        self.assertIs(infos[-1].error, raised.exception)

    @mock.patch.object(ATEN_POST_LOWERING_PASSES, "passes", [broken])
    def test_a_failure_that_the_backend_swallows_is_told(self):
        infos = infos_of(torch.cos, "torch_compile", pass_through_build_failures=False)
        self.assertEqual(str(infos[-1].error), "this pass is broken")

    def test_warnings_point_at_the_caller(self):
        x = torch.rand(2, device=DEVICE)
        program = torch.export.export(torch.nn.Tanh(), (x,))
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            torch_tensorrt.dynamo.compile(program, [x], truncate_long_and_double=True)
        files = [w.filename for w in warned if "truncate_long" in str(w.message)]
        self.assertEqual(files, [__file__])
