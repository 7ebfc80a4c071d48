"""A dozen models, which upstream_ways.py compiles in each tree to compare their networks."""

import pytest
import torch
import torch_tensorrt

import models


def from_torchvision(name):
    def build():
        import torchvision

        model = torchvision.models.get_model(name, num_classes=10)
        return model.eval(), [torch.randn(1, 3, 64, 64)]

    return build


MORE = ("mobilenet_v3_small", "mnasnet0_5", "squeezenet1_1", "regnet_y_400mf")
MODELS = {**models.FAMILIES, **{name: from_torchvision(name) for name in MORE}}


@pytest.mark.parametrize("ir", ["dynamo", "torch_compile"])
@pytest.mark.parametrize("name", MODELS)
def test_model(name, ir):
    if name in models.FAMILIES:
        model, inputs, options = models.compilable(name, ir)
    else:
        model, inputs, options = *MODELS[name](), {}
    model, inputs = model.cuda(), [value.cuda() for value in inputs]
    torch._dynamo.reset()
    with torch.no_grad():
        compiled = torch_tensorrt.compile(
            model,
            ir=ir,
            inputs=inputs,
            min_block_size=1,
            pass_through_build_failures=True,
            **options,
        )
        expected = model(*inputs)
        torch.testing.assert_close(compiled(*inputs), expected, rtol=1e-3, atol=1e-3)
