"""A model that compiles cleanly on 2.13, into an engine whose result is always 0.

`debugtrt run --verify` catches that with no GPU, and `debugtrt fix` mends it.
"""

import torch
import torch_tensorrt


class Invoice(torch.nn.Module):
    def forward(self, cents):
        discounted = cents * 0.75
        return discounted.sum()


device = "cuda" if torch.cuda.is_available() else "cpu"
cents = torch.tensor([100, 250, 999], device=device)
torch_tensorrt.compile(Invoice(), inputs=[cents], min_block_size=1)
