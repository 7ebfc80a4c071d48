"""CheckPrecision on pretrained models in float16, and what it costs in memory.

python benchmarks/precision.py [resnet] [bert] [vit] [t5] [memory] [growth]

The image is a photograph that scikit-learn ships. Reading it needs Pillow.
"""

import contextlib
import importlib.util
import io
import resource
import subprocess
import sys
import time
from pathlib import Path

import debugtrt

# isort: split
import numpy
import torch
import torch_tensorrt
import transformers

from verify import by_export, cpu_seconds, tokens


def photograph(name):
    from PIL import Image

    package = Path(importlib.util.find_spec("sklearn").origin).parent
    picture = Image.open(package / "datasets/images/china.jpg").resize((224, 224))
    pixels = torch.from_numpy(numpy.array(picture)).permute(2, 0, 1)[None] / 255
    return ((pixels - 0.45) / (0.5 if "vit" in name else 0.225)).half().contiguous()


MODELS = {
    "resnet": ("microsoft/resnet-50", transformers.AutoModel, photograph),
    "bert": ("google-bert/bert-base-uncased", transformers.AutoModel, tokens),
    "vit": ("google/vit-base-patch16-224", transformers.AutoModel, photograph),
    "t5": ("google/flan-t5-small", transformers.T5EncoderModel, tokens),
}


def findings(key):
    name, loader, example = MODELS[key]
    net, check = loader.from_pretrained(name).half(), debugtrt.CheckPrecision(True)
    net.config.is_encoder_decoder = False
    started = time.process_time()
    by_export(net, example(name), [check], dryrun=True)
    print(f"{name}: {time.process_time() - started:.0f} s of CPU")
    for found in check.findings:
        print(f"  {found['kind']}: {found['message']}", flush=True)
        for remedy in found.get("tried", ()):
            print(f"    tried {remedy}", flush=True)


def peak(checked):
    """Print the peak memory of a dry run of BERT, in bytes."""
    name = MODELS["bert"][0]
    net = transformers.AutoModel.from_pretrained(name).half()
    hooks = [debugtrt.CheckPrecision()] if checked else []
    by_export(net, tokens(name), hooks, dryrun=True)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def memory():
    commands = ([sys.executable, __file__, "peak", flag] for flag in ("0", "1"))
    plain, checked = (int(subprocess.check_output(c)) / 1e9 for c in commands)
    print(f"{checked:.2f} GB against {plain:.2f} GB, {checked / plain:.2f}x")


class Block(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        wide = x * self.gain
        return wide * torch.rsqrt((wide * wide).mean(-1, keepdim=True))


def growth():
    """The check's CPU time for ten times the nodes, when one block in ten overflows."""

    def seconds(count):
        blocks = (Block(1 if at % 10 else 400) for at in range(count))
        x, check, spent = torch.ones(2, 8).half(), debugtrt.CheckPrecision(True), []
        program = torch.export.export(torch.nn.Sequential(*blocks), (x,))
        hooks = [lambda gm, info: spent.append(cpu_seconds(check, gm, info))]
        with contextlib.redirect_stdout(io.StringIO()):
            torch_tensorrt.dynamo.compile(program, [x], graph_hooks=hooks, dryrun=True)
        assert check.findings[0]["remedies"][-1]["works"]
        return sum(spent)

    small, large = seconds(40), seconds(400)
    print(f"{small:.1f} s for 40 blocks, and {large / small:.0f} times that for 400")


if __name__ == "__main__":
    if sys.argv[1:2] == ["peak"]:
        peak(int(sys.argv[2]))
        sys.exit()
    for key in sys.argv[1:] or [*MODELS, "memory", "growth"]:
        findings(key) if key in MODELS else {"memory": memory, "growth": growth}[key]()
