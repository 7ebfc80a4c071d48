"""Pretrained models, calibrated with ModelOpt, and inputs that the calibration has not seen.

The images are crops of photographs that scikit-image ships. The sentences are from Python's
own help texts.
"""

import contextlib
import importlib.util
import io
import random
import re
from pathlib import Path
from pydoc_data.topics import topics

import debugtrt  # noqa: F401

# isort: split
import modelopt.torch.quantization as mtq
import numpy
import timm
import torch
import transformers
from modelopt.torch.quantization.utils import export_torch_mode
from PIL import Image

RECIPES = {
    "FP8": mtq.FP8_DEFAULT_CFG,
    "INT8": mtq.INT8_DEFAULT_CFG,
    "NVFP4": mtq.NVFP4_DEFAULT_CFG,
}
PHOTOGRAPHS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "rocket.jpg",
    "motorcycle_left.png",
)


class FirstOutput(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)[0]


def images(count, size, spread):
    data = Path(importlib.util.find_spec("skimage").origin).with_name("data")
    choose, crops = random.Random(0), []
    for number in range(count):
        picture = Image.open(data / PHOTOGRAPHS[number % len(PHOTOGRAPHS)]).convert(
            "RGB"
        )
        side = int(min(picture.size) * choose.uniform(0.6, 1))
        left, top = (choose.randint(0, length - side) for length in picture.size)
        crop = picture.crop((left, top, left + side, top + side)).resize((size, size))
        crops.append(torch.from_numpy(numpy.array(crop)).permute(2, 0, 1) / 255)
    return ((torch.stack(crops) - 0.45) / spread).contiguous()


def resnet():
    crops = images(24, 160, 0.225)
    return (
        timm.create_model("resnet18.a1_in1k", pretrained=True),
        crops[:20],
        crops[20:],
    )


def vit():
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    crops = images(7, 224, 0.5)
    return FirstOutput(model), crops[:6], crops[6:]


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    text = " ".join(" ".join(topics.values()).split())
    sentences = re.findall(r"[A-Z][a-z ,]{150,}\.", text)[:36]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(
        sentences, max_length=24, truncation=True, return_tensors="pt"
    ).input_ids
    return FirstOutput(transformers.AutoModel.from_pretrained(name)), ids[:32], ids[32:]


MODELS = {"resnet": resnet, "vit": vit, "minilm": minilm}


def exported(name, recipe):
    """The quantized model, its program, and the example that the program was exported with."""
    model, calibration, example = MODELS[name]()
    with contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        mtq.quantize(model.eval(), RECIPES[recipe], lambda model: model(calibration))
        with export_torch_mode():
            return model, torch.export.export(model, (example,)), example
