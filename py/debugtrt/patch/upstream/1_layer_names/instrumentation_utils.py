from contextlib import contextmanager
from unittest import mock

import torch
import torch_tensorrt
from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FRONTENDS = [("dynamo",), ("torch_compile",)]


class Block(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.block = Block(function)

    def forward(self, x):
        return self.block(x)


def compile_function(function, ir="dynamo", shape=(2, 4), **options):
    """Compile a model whose ops, those of `function`, are in the module `block`."""
    torch._dynamo.reset()
    x = torch.rand(shape, device=DEVICE)
    options = {"min_block_size": 1, "pass_through_build_failures": True, **options}
    compiled = torch_tensorrt.compile(Model(function).eval(), ir, [x], **options)
    if ir == "torch_compile":
        compiled(x)
    return compiled


@contextmanager
def built_layers():
    """A list that gains the name and metadata of each layer that goes to the builder."""
    configure, layers = TRTInterpreter._populate_trt_builder_config, []

    def read_network(self, *args, **kwargs):
        net = self.ctx.net
        layers.extend((net[i].name, net[i].metadata) for i in range(net.num_layers))
        return configure(self, *args, **kwargs)

    with mock.patch.object(
        TRTInterpreter, "_populate_trt_builder_config", read_network
    ):
        yield layers
