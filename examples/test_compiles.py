"""A test that fails when the model stops compiling well: pytest examples/test_compiles.py"""

import torch

import debugtrt

# isort: split
import torch_tensorrt


def test_the_model_is_one_engine_with_the_right_numbers(tmp_path):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
    inputs = [torch.randn(1, 3, 16, 16, device=device)]
    hooks = [debugtrt.Verify(collect=True), debugtrt.Recorder(tmp_path)]

    torch_tensorrt.compile(
        model.eval().to(device), inputs=inputs, min_block_size=1, graph_hooks=hooks
    )

    assert debugtrt.load(tmp_path).check(min_tensorrt=100, max_engines=1)
