"""A model that compiles cleanly on 2.13 and 2.14, into an engine whose result is always 0.

`debugtrt run --verify` catches that with no GPU, and `debugtrt fix` mends it.
"""

import torch
import torch_tensorrt


class Invoice(torch.nn.Module):
    def forward(self, cents):
        discounted = cents * 0.75
        return discounted.sum()


cents = torch.tensor([100, 250, 999], device="cuda")
compiled = torch_tensorrt.compile(Invoice(), inputs=[cents], min_block_size=1)
print(compiled(cents).item())
