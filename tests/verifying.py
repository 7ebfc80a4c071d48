"""What the tests of Verify share: small models, faulty passes and faulty converters."""

from contextlib import contextmanager

import pytest
import torch
from torch import nn

import debugtrt
from support import (
    PATHS,
    InBlock,
)

# isort: split
from torch_tensorrt.dynamo.conversion import impl
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    DYNAMO_ATEN_CONVERTERS,
    ConverterPriority,
    dynamo_tensorrt_converter,
)

aten = torch.ops.aten


def wave(x):
    shifted = x.exp() + 1
    bent = shifted.sin()
    return bent * 3


def retargeting(old, new, name="faulty"):
    def faulty(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=old):
            replacement = (new, node.args, node.kwargs)
            with gm.graph.inserting_before(node):
                made = gm.graph.call_function(*replacement)
            made.meta["val"] = node.meta.get("val")
            node.replace_all_uses_with(made)
            gm.graph.erase_node(node)
        gm.recompile()
        return gm

    faulty.__name__ = name
    return faulty


def scaling(op, factor):
    def rescale(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=op):
            with gm.graph.inserting_after(node):
                scaled = gm.graph.call_function(aten.mul.Tensor, (node, factor))
            scaled.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(scaled, lambda user, new=scaled: user is not new)
        gm.recompile()
        return gm

    return rescale


COSINE = retargeting(aten.sin.default, aten.cos.default)


def verified(model, *inputs, path="export", dynamic=None, verify=None, **options):
    """The findings about the graphs, by kind."""
    torch.manual_seed(0)
    verify = verify or debugtrt.Verify()
    model = model if isinstance(model, nn.Module) else InBlock(model)
    options = {"dryrun": True, "graph_hooks": [verify], **options}
    PATHS[path](model, list(inputs), dynamic, **options)
    return by_kind(verify)


def by_kind(verify):
    kinds = {}
    for found in verify.findings:
        if found["kind"] != "summary" and "engines" not in found:
            kinds.setdefault(found["kind"], []).append(found)
    assert verify.findings[-1]["kind"] == "summary"
    return kinds


def caught(*args, **kwargs):
    with pytest.raises(debugtrt.VerificationError) as error:
        verified(*args, **kwargs)
    return error.value


def ramp(*shape):
    return torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)


class Named(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Wave(nn.Module):
    def forward(self, x):
        return wave(x)


@contextmanager
def converter_for(op, function):
    """Let `function` convert `op` inside the block."""
    high = ConverterPriority.HIGH
    dynamo_tensorrt_converter(op, priority=high, supports_dynamic_shapes=True)(function)
    try:
        yield
    finally:
        del DYNAMO_ATEN_CONVERTERS[op][0]
        if not DYNAMO_ATEN_CONVERTERS[op]:
            del DYNAMO_ATEN_CONVERTERS[op]


def as_cosine(ctx, target, args, kwargs, name):
    return impl.unary.cos(ctx, target, None, name, args[0])
