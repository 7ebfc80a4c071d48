import unittest

from parameterized import parameterized

from ..instrumentation_utils import infos_of


class TestPartitionReport(unittest.TestCase):
    @parameterized.expand([(True,), (False,)])
    def test_reasons_and_advice(self, fast):
        report = infos_of(
            lambda x: x.sin().exp().digamma().tanh().floor(),
            min_block_size=2,
            use_fast_partitioner=fast,
            torch_executed_ops={"torch.ops.aten.floor.default"},
        )[-1].report

        self.assertEqual(
            [fallback.reason for fallback in report.fallbacks],
            ["no_converter", "block_too_small", "excluded_by_user"],
        )
        advice = [(a.min_block_size, a.engines, a.present) for a in report.advice]
        self.assertEqual(advice, [(2, 1, True), (1, 2, False)])
