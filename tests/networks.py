"""Read the real `INetworkDefinition`s, at the moment that they go to the builder."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

from support import torch_tensorrt


class Layer(NamedTuple):
    name: str
    type: str
    metadata: str
    inputs: list
    outputs: list


def _read(net):
    def tensor(found):
        return found and (found.name, str(found.shape), str(found.dtype))

    return [
        Layer(
            layer.name,
            layer.type.name,
            layer.metadata,
            [tensor(layer.get_input(i)) for i in range(layer.num_inputs)],
            [tensor(layer.get_output(i)) for i in range(layer.num_outputs)],
        )
        for layer in map(net.get_layer, range(net.num_layers))
    ]


@contextmanager
def networks(refittable=False):
    """Gives a list that gains each network's layers.

    Refittable engines don't build without a GPU, so with `refittable` the builder's flag
    is cleared again: the converters have run as they do for refit.
    """
    import tensorrt as trt

    interpreter = torch_tensorrt.dynamo.conversion._TRTInterpreter.TRTInterpreter
    configure, found = interpreter._populate_trt_builder_config, []

    def reading(self, *args, **kwargs):
        found.append(_read(self.ctx.net))
        config = configure(self, *args, **kwargs)
        if refittable:
            config.clear_flag(trt.BuilderFlag.REFIT)
        return config

    with mock.patch.object(interpreter, "_populate_trt_builder_config", reading):
        yield found
