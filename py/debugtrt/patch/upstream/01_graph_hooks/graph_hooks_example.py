"""
.. _graph_hooks_example:

Watching the Graph Through a Compile
====================================

A graph hook sees the graph after each stage. This one prints its size.
"""

# %%
import torch
import torch_tensorrt


def show_size(gm, info):
    print(f"{info.phase} {info.name}: {len(gm.graph.nodes)} nodes")


# %%
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2))
inputs = [torch.rand(1, 3, 32, 32).cuda()]
torch_tensorrt.compile(
    model.eval().cuda(), inputs=inputs, min_block_size=1, graph_hooks=[show_size]
)
