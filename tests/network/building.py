"""Real TensorRT networks, built by hand."""

import torch

from support import torch_tensorrt

# isort: split
import tensorrt as trt  # Torch-TensorRT makes this name mean TensorRT-RTX
from torch_tensorrt.dynamo.conversion import ConversionContext
from torch_tensorrt.logging import TRT_LOGGER

import debugtrt

BUILDER = trt.Builder(TRT_LOGGER)
STRONGLY_TYPED = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)


def trt_type(dtype):
    return torch_tensorrt.dtype._from(dtype).to(trt.DataType)


def f32(values):
    return torch.tensor(values, dtype=torch.float32)


def i32(values):
    return torch.tensor(values, dtype=torch.int32)


def out(layer, *inputs, **attributes):
    """Set a layer's attributes and its (position, tensor) inputs, and give its output."""
    for name, value in attributes.items():
        setattr(layer, name, value)
    for position, tensor in inputs:
        layer.set_input(position, tensor)
    return layer.get_output(0)


class Definition:
    """An `INetworkDefinition`, with the `ConversionContext` that holds its weights."""

    def __init__(self):
        self.ctx = ConversionContext(BUILDER.create_network(STRONGLY_TYPED))

    def __getattr__(self, name):
        return getattr(self.ctx.net, name)

    def weights(self, tensor, kind=None, count=None):
        self.ctx.record_weight("every weight has this name", tensor)
        kind = trt_type(tensor.dtype) if kind is None else kind
        return trt.Weights(kind, tensor.data_ptr(), count or tensor.numel())

    def constant(self, tensor):
        return out(self.add_constant(tuple(tensor.shape), self.weights(tensor)))

    def binary(self, op, a, b):
        return out(self.add_elementwise(a, b, getattr(trt.ElementWiseOperation, op)))


def define(build, *inputs, dynamic=False):
    """The context of a network whose outputs `build(net, *tensors)` gives."""
    net = Definition()
    tensors = [
        net.add_input(
            f"x{i}", trt_type(x.dtype), [-1] * x.dim() if dynamic else tuple(x.shape)
        )
        for i, x in enumerate(inputs)
    ]
    outputs = build(net, *tensors)
    for output in outputs if isinstance(outputs, tuple) else [outputs]:
        net.mark_output(output)
    return net.ctx


def read(build, *inputs, dynamic=False):
    return debugtrt.Network.read(define(build, *inputs, dynamic=dynamic))


def run(build, *inputs, dynamic=False):
    outputs = read(build, *inputs, dynamic=dynamic).run(*inputs)
    return outputs[0] if len(outputs) == 1 else outputs


def check(build, inputs, expected, dynamic=False):
    """`expected` is a nested list, or a tensor where the dtype matters."""
    actual = run(build, *inputs, dynamic=dynamic)
    if isinstance(expected, list):
        expected = torch.tensor(expected, dtype=actual.dtype)
    torch.testing.assert_close(actual, expected, equal_nan=True)
