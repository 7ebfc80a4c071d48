"""An op whose converter a test supplies."""

from contextlib import contextmanager

import torch

from support import torch_tensorrt

conversion = torch_tensorrt.dynamo.conversion


@torch.library.custom_op("network_tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


double.register_fake(torch.empty_like)


@contextmanager
def converting_double(add_layer):
    """Convert `double` to the layer that `add_layer(net, x)` adds."""
    target = torch.ops.network_tests.double.default

    @conversion.dynamo_tensorrt_converter(target, supports_dynamic_shapes=True)
    def convert_double(ctx, target, args, kwargs, name):
        return add_layer(ctx.net, args[0]).get_output(0)

    try:
        yield convert_double
    finally:
        del conversion._ConverterRegistry.DYNAMO_ATEN_CONVERTERS[target]


def squaring(net, x):
    """A wrong converter."""
    import tensorrt as trt

    return net.add_elementwise(x, x, trt.ElementWiseOperation.PROD)
