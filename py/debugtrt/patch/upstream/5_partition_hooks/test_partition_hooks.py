import unittest

from parameterized import parameterized

from .instrumentation_utils import compile_function


class TestPartitionHooks(unittest.TestCase):
    @parameterized.expand(
        [(True, ["tensorrt", "torch", "tensorrt"]), (False, ["tensorrt", "tensorrt"])]
    )
    def test_submodules_and_their_layers(self, fast, expected):
        seen = []
        compile_function(
            lambda x: x.sin().digamma().cos(),
            use_fast_partitioner=fast,
            graph_hooks=lambda gm, info: seen.append(info),
        )
        self.assertEqual([i.runs_in for i in seen if i.phase == "submodule"], expected)
        converted = {node for info in seen for node in info.layers or ()}
        self.assertEqual(converted, {"sin", "cos"})


if __name__ == "__main__":
    unittest.main()
