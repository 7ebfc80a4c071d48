"""A model that torch.compile cuts into pieces: debugtrt run examples/graph_breaks.py"""

import torch
import torch_tensorrt  # noqa: F401  (registers the backend)
from torch import nn


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, boxes):
        scores = self.score(boxes).sigmoid()
        if scores.max() > 0.1:
            boxes = boxes * scores
        return boxes.abs().lgamma().tanh()


device = "cuda" if torch.cuda.is_available() else "cpu"
model = Detector().eval().to(device)
model = torch.compile(model, backend="tensorrt", options={"min_block_size": 1})
with torch.no_grad():
    for count in (4, 6):
        model(torch.ones(count, 8, device=device))
