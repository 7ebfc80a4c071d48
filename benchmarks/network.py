"""Time `Network.run` against eager PyTorch on pretrained models, within one process.

    python benchmarks/network.py

It downloads ResNet-50 and BERT from Hugging Face. The exit status is 1 if a network takes
more than twice eager's CPU time, or gives other outputs.
"""

import statistics
import sys
import time

import torch
import transformers

import debugtrt  # noqa: F401  (before torch_tensorrt, which needs it where there is no GPU)

# isort: split
import torch_tensorrt

ROUNDS = 9
TARGET = 2
MODELS = {
    "microsoft/resnet-50": lambda: torch.randn(1, 3, 224, 224),
    "google-bert/bert-base-uncased": lambda: torch.randint(1000, 20000, (1, 128)),
}


class HiddenState(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.net = transformers.AutoModel.from_pretrained(name)

    def forward(self, x):
        return self.net(x).last_hidden_state


def network_of(model, x):
    networks = []

    def keep(gm, info):
        if info.network is not None:
            networks.append(info.network)

    program = torch.export.export(model, (x,))
    torch_tensorrt.dynamo.compile(program, [x], dryrun=True, graph_hooks=[keep])
    (network,) = networks
    return network


def cpu_seconds(function, x):
    start = time.process_time()
    function(x)
    return time.process_time() - start


@torch.no_grad()
def measure(name, x):
    """Print one model's line, and say whether it meets the target."""
    model = HiddenState(name).eval()
    network = network_of(model, x)
    expected, (actual,) = model(x), network.run(x)
    error = float((actual - expected).abs().max() / expected.abs().max())
    # In turns, so that both meet the same load.
    times = [
        (cpu_seconds(model, x), cpu_seconds(network.run, x)) for _ in range(ROUNDS)
    ]
    eager, interpreted = map(statistics.median, zip(*times, strict=True))
    print(
        f"{name}: {len(network.layers)} layers, eager {eager * 1000:.0f} ms, network "
        f"{interpreted * 1000:.0f} ms, ratio {interpreted / eager:.2f}, "
        f"error {error:.1e} of the largest output"
    )
    return interpreted <= TARGET * eager and error < 1e-4


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    met = [measure(name, make_input()) for name, make_input in MODELS.items()]
    sys.exit(not all(met))
