"""A network as tensors, numbers and strings alone, which loads without running any code."""

from __future__ import annotations

import dataclasses
from types import MappingProxyType
from typing import Any

import torch

from .definition import Network
from .evaluation import plain_torch
from .records import DTYPES, NetworkLayer, NetworkTensor


def to_plain(network: Network) -> tuple[dict[str, Any], dict[NetworkTensor, int]]:
    """The data, with its own copy of the weights, and the number that each tensor has in it.

    It leaves out which node each layer came from.
    """
    made = (tensor for layer in network.layers for tensor in layer.outputs)
    read = (tensor for layer in network.layers for tensor in layer.inputs if tensor)
    every = dict.fromkeys([*network.inputs, *made, *read])
    numbers = {tensor: number for number, tensor in enumerate(every)}

    def layer(found: NetworkLayer) -> dict[str, Any]:
        return vars(found) | {
            "inputs": [
                None if each is None else numbers[each] for each in found.inputs
            ],
            "outputs": [numbers[each] for each in found.outputs],
            "options": {
                name: value.clone() if isinstance(value, torch.Tensor) else value
                for name, value in found.options.items()
            },
        }

    with plain_torch():
        data = {
            "tensors": [(t.name, t.shape, t.type) for t in numbers],
            "inputs": [numbers[tensor] for tensor in network.inputs],
            "outputs": [numbers[tensor] for tensor in network.outputs],
            "layers": [layer(each) for each in network.layers],
        }
    return data, numbers


def from_plain(data: dict[str, Any]) -> tuple[Network, list[NetworkTensor]]:
    """The network, which shares the data's weights, and its tensors by number."""
    tensors = [
        NetworkTensor(name, DTYPES[kind], shape, kind)
        for name, shape, kind in data["tensors"]
    ]

    def layer(fields: dict[str, Any]) -> NetworkLayer:
        return dataclasses.replace(
            NetworkLayer(**fields),
            inputs=tuple(None if n is None else tensors[n] for n in fields["inputs"]),
            outputs=tuple(tensors[n] for n in fields["outputs"]),
            options=MappingProxyType(fields["options"]),
        )

    inputs, outputs = ([tensors[n] for n in data[key]] for key in ("inputs", "outputs"))
    return Network(inputs, outputs, list(map(layer, data["layers"])), {}), tensors
