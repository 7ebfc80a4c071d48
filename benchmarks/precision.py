"""CheckPrecision on pretrained models in float16, and what it costs in memory.

python benchmarks/precision.py [resnet] [bert] [vit] [t5] [memory]

The image is a photograph that scikit-learn ships. Reading it needs Pillow.
"""

import importlib.util
import resource
import subprocess
import sys
import time
from pathlib import Path

import debugtrt

# isort: split
import numpy
import torch
import transformers

from verify import dry_run, tokens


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
    dry_run(net, example(name), [check])
    print(f"{name}: {time.process_time() - started:.0f} s of CPU")
    for found in check.findings:
        print(f"  {found['kind']}: {found['message']}", flush=True)
        for remedy in found.get("tried", ()):
            print(f"    tried {remedy}", flush=True)


def peak(checked):
    """Print the peak memory of a dry run of BERT, in bytes."""
    name = MODELS["bert"][0]
    net = transformers.AutoModel.from_pretrained(name).half()
    dry_run(net, tokens(name), [debugtrt.CheckPrecision()] if checked else [])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def memory():
    commands = ([sys.executable, __file__, "peak", flag] for flag in ("0", "1"))
    plain, checked = (int(subprocess.check_output(c)) / 1e9 for c in commands)
    print(f"{checked:.2f} GB against {plain:.2f} GB, {checked / plain:.2f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["peak"]:
        peak(int(sys.argv[2]))
        sys.exit()
    for key in sys.argv[1:] or [*MODELS, "memory"]:
        memory() if key == "memory" else findings(key)
