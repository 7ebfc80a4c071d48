import unittest
from unittest import mock

from parameterized import parameterized
from torch_tensorrt.dynamo import _compiler
from torch_tensorrt.dynamo.instrumentation.partition_notes import PartitionNotes

from ..instrumentation_utils import compile_function


def report_of(function, **options):
    reports = []

    def requested(gm, settings):
        notes = PartitionNotes(gm, settings)
        notes.request(reports.append)
        return notes

    with mock.patch.object(_compiler, "PartitionNotes", requested):
        compile_function(function, **options)
    return reports[0]


class TestPartitionReport(unittest.TestCase):
    @parameterized.expand([(True,), (False,)])
    def test_reasons_and_advice(self, fast):
        report = report_of(
            lambda x: x.sin().exp().digamma().tanh().floor(),
            min_block_size=2,
            use_fast_partitioner=fast,
            torch_executed_ops={"torch.ops.aten.floor.default"},
        )

        self.assertEqual(
            [fallback.reason for fallback in report.fallbacks],
            ["no_converter", "block_too_small", "excluded_by_user"],
        )
        advice = [(a.min_block_size, a.engines, a.present) for a in report.advice]
        self.assertEqual(advice, [(2, 1, True), (1, 2, False)])
