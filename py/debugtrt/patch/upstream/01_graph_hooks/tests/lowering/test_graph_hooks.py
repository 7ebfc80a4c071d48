import copy
import pickle
import unittest

import torch
from parameterized import parameterized
from torch_tensorrt.dynamo import CompilationSettings
from torch_tensorrt.dynamo.instrumentation.hook_info import GraphHookError
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

from ..instrumentation_utils import FRONTENDS, InfoList, compile_function, infos_of


class TestGraphHooks(unittest.TestCase):
    @parameterized.expand(FRONTENDS)
    def test_called_after_decomposition_and_each_pass(self, ir):
        infos = infos_of(torch.cos, ir)
        self.assertEqual(len(infos.names("decomposition")), 1)
        names = infos.names("post_lowering")
        passes = [p.__name__ for p in ATEN_POST_LOWERING_PASSES.passes]
        start = names.index(passes[0])
        self.assertEqual(names[start : start + len(passes)], passes)

    def test_the_hook_sees_the_result_of_the_stage(self):
        code = {}

        def keep_code(gm, info):
            code[info.name] = gm.code

        compile_function(torch.nn.functional.hardswish, graph_hooks=keep_code)
        self.assertNotIn("hardswish", code["run_decompositions"])
        self.assertIn("_run_on_acc_0", code["fast_partition"])

    def test_a_hook_that_raises_is_named(self):
        def clumsy(gm, info):
            raise RuntimeError("oops")

        with self.assertRaisesRegex(GraphHookError, "clumsy.*oops"):
            compile_function(torch.cos, graph_hooks=[clumsy])

    def test_a_wrong_signature_is_refused(self):
        with self.assertRaisesRegex(TypeError, "two arguments"):
            compile_function(torch.cos, graph_hooks=[lambda gm: None])

    def test_not_pickled(self):
        settings = CompilationSettings(graph_hooks=[lambda gm, info: None])
        self.assertEqual(pickle.loads(pickle.dumps(settings)).graph_hooks, ())

    def test_kept_by_copies_and_not_by_runtime_modules(self):
        infos = InfoList()
        settings = CompilationSettings(graph_hooks=infos)
        for duplicate in (copy.copy, copy.deepcopy):
            self.assertIs(duplicate(settings).graph_hooks[0], infos)
        compiled = compile_function(torch.cos, graph_hooks=infos)
        self.assertEqual(compiled._run_on_acc_0.settings.graph_hooks, ())

    def test_a_hook_may_compile_with_the_same_hooks(self):
        calls = []

        def compile_again(gm, info):
            if info.name == "fast_partition":
                calls.append(info)
                compile_function(torch.sin, graph_hooks=compile_again, dryrun=True)

        compile_function(torch.cos, graph_hooks=compile_again, dryrun=True)
        self.assertEqual(len(calls), 1)
