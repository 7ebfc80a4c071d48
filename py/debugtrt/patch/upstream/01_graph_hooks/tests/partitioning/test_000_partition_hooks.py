import unittest

from parameterized import parameterized

from ..instrumentation_utils import infos_of


class TestPartitionHooks(unittest.TestCase):
    @parameterized.expand(
        [
            ("fast_partition", ["tensorrt", "torch", "tensorrt"]),
            ("global_partition", ["tensorrt", "tensorrt"]),
        ]
    )
    def test_submodules_come_in_execution_order(self, partitioner, expected):
        fast = partitioner == "fast_partition"
        infos = infos_of(lambda x: x.sin().digamma().cos(), use_fast_partitioner=fast)
        self.assertEqual(infos.names("partition"), [partitioner])
        self.assertEqual([i.runs_in for i in infos if i.phase == "submodule"], expected)
