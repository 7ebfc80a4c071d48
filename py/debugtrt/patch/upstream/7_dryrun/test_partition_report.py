import contextlib
import io
import unittest

from parameterized import parameterized

from .instrumentation_utils import compile_function


class TestPartitionReport(unittest.TestCase):
    @parameterized.expand([(True,), (False,)])
    def test_reasons_and_advice(self, fast):
        seen = []
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            compile_function(
                lambda x: x.sin().exp().digamma().tanh().floor(),
                dryrun=True,
                min_block_size=2,
                use_fast_partitioner=fast,
                torch_executed_ops={"torch.ops.aten.floor.default"},
                graph_hooks=lambda gm, info: seen.append(info),
            )

        self.assertIn("5 Total Operators, of which 3 operators", printed.getvalue())
        report = seen[-1].report
        self.assertEqual(
            [fallback.reason for fallback in report.fallbacks],
            ["no_converter", "block_too_small", "excluded_by_user"],
        )
        advice = [(a.min_block_size, a.engines) for a in report.advice]
        self.assertEqual(advice, [(2, 1), (1, 2)])


if __name__ == "__main__":
    unittest.main()
