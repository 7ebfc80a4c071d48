"""A model whose compile fails with an error about the wrong node. For `debugtrt run`."""

import torch
import torch_tensorrt


class Ranker(torch.nn.Module):
    def forward(self, scores):
        best = scores.sigmoid().topk(8).values
        return best * 100


model = torch.nn.Sequential()
model.add_module("ranker", Ranker())
torch_tensorrt.compile(model, inputs=[torch.randn(64, device="cuda")], min_block_size=1)
