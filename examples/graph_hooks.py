"""Print each stage of a compile. Runs with or without a GPU."""

import debugtrt  # noqa: F401  (first: with no GPU, torch_tensorrt needs it to import)

# isort: split
import torch
import torch_tensorrt


def show(gm, info):
    print(info.index, info.phase, info.name, len(gm.graph.nodes))


device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.MaxPool2d(2))
x = torch.rand(1, 3, 32, 32, device=device)
torch_tensorrt.compile(
    model.eval().to(device), inputs=[x], min_block_size=1, graph_hooks=[show]
)
