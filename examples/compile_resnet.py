"""Compile ResNet-18 with its additions left to PyTorch. For `debugtrt run`."""

import torch
import torch_tensorrt

from resnet import ResNet18

torch_tensorrt.compile(
    ResNet18().eval().cuda(),
    inputs=[torch.randn(1, 3, 224, 224, device="cuda")],
    torch_executed_ops={"torch.ops.aten.add.Tensor"},
    min_block_size=1,
)
