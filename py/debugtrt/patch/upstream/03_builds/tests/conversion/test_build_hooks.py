import unittest

import torch
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    DYNAMO_ATEN_CONVERTERS,
    dynamo_tensorrt_converter,
)

from ..instrumentation_utils import InfoList, compile_function, infos_of


class TestBuildHooks(unittest.TestCase):
    def test_each_build_has_its_nodes_layers(self):
        infos = infos_of(lambda x: x.sin().digamma().cos())
        first, second = (info for info in infos if info.is_build)
        self.assertEqual((set(first.layers), set(second.layers)), ({"sin"}, {"cos"}))
        self.assertEqual(first.layers["sin"][0].shapes, ((2, 4),))

    def test_a_failed_build_has_the_layers_made_so_far(self):
        op, infos = torch.ops.aten.digamma.default, InfoList()

        @dynamo_tensorrt_converter(op)
        def broken(ctx, target, args, kwargs, name):
            raise ValueError("this converter is broken")

        self.addCleanup(DYNAMO_ATEN_CONVERTERS.pop, op)
        with self.assertRaisesRegex(ValueError, "broken"):
            compile_function(lambda x: x.sin().digamma(), graph_hooks=infos)
        self.assertTrue(infos[-1].is_build)
        self.assertEqual(set(infos[-1].layers), {"sin"})
