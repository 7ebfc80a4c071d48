"""Small models, quantized by the real ModelOpt."""

import modelopt.torch.quantization as mtq
import torch
from modelopt.torch.quantization.utils import export_torch_mode
from torch import nn

import debugtrt
from support import DEVICE, by_export

RECIPES = {
    "FP8": mtq.FP8_DEFAULT_CFG,
    "INT8": mtq.INT8_DEFAULT_CFG,
    "NVFP4": mtq.NVFP4_DEFAULT_CFG,
}


def perceptron():
    torch.manual_seed(0)
    layers = (
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, 64),
        nn.ReLU(),
        nn.Linear(64, 16),
    )
    return nn.Sequential(*layers), torch.randn(16, 64)


def convolutions():
    torch.manual_seed(0)
    layers = (
        nn.Conv2d(16, 32, 3),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3),
        nn.Flatten(),
        nn.Linear(512, 16),
    )
    return nn.Sequential(*layers), torch.randn(2, 16, 8, 8)


def quantized(model, x, recipe="FP8", dtype=torch.float32):
    model, x = model.to(DEVICE, dtype).eval(), x.to(DEVICE, dtype)
    return mtq.quantize(model, RECIPES[recipe], lambda model: model(x)), x


def compiled(model, x, *hooks, path=by_export, **options):
    with torch.no_grad(), export_torch_mode():
        return path(model, [x], graph_hooks=list(hooks), **options)


def checked(model, x, **options):
    """CheckPrecision's table of the quantizers, and its faults."""
    check = debugtrt.CheckPrecision(collect=True)
    compiled(model, x, check, **{"dryrun": True, **options})
    assert not [f for f in check.findings if f["kind"] == "not_checked"], check.findings
    table = next(f for f in check.findings if f["kind"] == "quantization")
    return table, [f for f in check.findings if f["kind"] == "precision"]
