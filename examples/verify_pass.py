"""Find a lowering pass that changes a model's results, then confirm it by switching it off."""

import torch
from torch import nn

import debugtrt

# isort: split
import torch_tensorrt
from torch_tensorrt.dynamo.lowering import ATEN_POST_LOWERING_PASSES

aten = torch.ops.aten


class Gate(nn.Module):
    def forward(self, x):
        opening = torch.sigmoid(x)
        return opening * x + 1


def cheaper_sigmoid(gm, settings):
    """A well-meant pass with a fault in it."""
    for node in gm.graph.find_nodes(op="call_function", target=aten.sigmoid.default):
        node.target = aten.tanh.default
    gm.recompile()
    return gm


ATEN_POST_LOWERING_PASSES.add_pass_with_index(cheaper_sigmoid, None)
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.linspace(-2, 2, 8, device=device)
verify = debugtrt.Verify()
options = {"inputs": [x], "min_block_size": 1, "graph_hooks": [verify]}

try:
    torch_tensorrt.compile(Gate().eval(), **options)
except debugtrt.VerificationError as error:
    print(error)

with debugtrt.skip_passes("cheaper_sigmoid"):
    torch_tensorrt.compile(Gate().eval(), **options)
for finding in verify.findings[1:]:
    print(finding["message"])
