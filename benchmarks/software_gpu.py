"""What eager `cuda` code costs on the software GPU, against the same code on the CPU.

    python benchmarks/software_gpu.py

Each ratio is of the median CPU time of 15 calls, which take turns, in float32 on one thread.
The exit status is 1 if a ratio is above its target.
"""

import copy
import os
import statistics
import sys
import time

os.environ["DEBUGTRT_STAND_IN"] = "1"

import debugtrt  # noqa: F401  (before torch, to which it gives the software GPU)

# isort: split
import torch
from transformers import AutoModel, AutoModelForCausalLM

CASES = [
    ("microsoft/resnet-50", AutoModel, torch.randn(1, 3, 224, 224), 1.3),
    ("google-bert/bert-base-uncased", AutoModel, torch.randint(999, (1, 128)), 1.3),
    (
        "HuggingFaceTB/SmolLM2-135M",
        AutoModelForCausalLM,
        torch.randint(999, (1, 16)),
        2,
    ),
]


def seconds(model, x):
    start = time.process_time()
    model(x)
    return time.process_time() - start


@torch.no_grad()
def main():
    torch.set_num_threads(1)
    missed = False
    for name, kind, x, target in CASES:
        model = kind.from_pretrained(name, dtype=torch.float32).eval()
        sides = (model, x), (copy.deepcopy(model).cuda(), x.cuda())
        _, *rounds = ([seconds(*side) for side in sides] for _ in range(16))
        on_cpu, on_cuda = map(statistics.median, zip(*rounds, strict=True))
        ratio = on_cuda / on_cpu
        print(f"{name:32} {on_cpu * 1000:5.0f} ms  x{ratio:.2f}  (target {target})")
        missed |= ratio > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
