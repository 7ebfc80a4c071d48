"""The compiles that overhead.py measures. Each takes a scale, and gives `compile(hooks)`.

That is a dry run unless it is given `dryrun=False`: building engines hides most of what
debugtrt adds, but only a build has layers to name and kernels to read.
"""

import torch
import transformers
from torch import nn

import models
from support import Applying, torch_tensorrt


def _exported(model, inputs, **options):
    program = torch.export.export(model.eval(), tuple(inputs))
    return lambda hooks, dryrun=True: torch_tensorrt.dynamo.compile(
        program, inputs, dryrun=dryrun, graph_hooks=hooks, **options
    )


def bert(scale):
    """2,000 nodes of a narrow BERT."""
    return _exported(*models.bert(round(48 * scale)))


def pretrained(scale):
    """bert-base-uncased, with its 440 MB of weights. It has one size."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        "google-bert/bert-base-uncased", return_dict=False
    )
    return _exported(model, [torch.ones(1, 128, dtype=torch.int64)])


class _ConvolutionBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8))
        self.feed = nn.Sequential(
            nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)
        )

    def forward(self, x):
        x = x + self.mix(x.transpose(1, 2)).relu().transpose(1, 2)
        return x + self.feed(x)


def convolutions(scale):
    """2,000 nodes of an encoder with convolutions, whose batch norms get folded."""
    blocks = [_ConvolutionBlock() for _ in range(round(80 * scale))]
    return _exported(nn.Sequential(*blocks), [torch.randn(1, 12, 8)])


def engines(scale, dtype=torch.float32, **options):
    """500 engines, each followed by an op that has no converter."""

    def chain(x):
        for _ in range(round(500 * scale)):
            x = x.sin().cos().lgamma()
        return x

    inputs = [torch.ones(4, dtype=dtype)]
    return _exported(Applying(chain), inputs, min_block_size=1, **options)


def truncating(scale):
    """The same with truncate_double=True, which adds a stage for each engine."""
    return engines(scale, truncate_double=True)


def doubles(scale):
    """100 float64 engines, so that each of those stages also edits the top graph."""
    return engines(scale / 5, torch.float64, truncate_double=True)


def cat(scale):
    """One cat of 5,000 inputs."""

    def join(x):
        return torch.cat([x + step for step in range(round(5000 * scale))])

    return _exported(Applying(join), [torch.ones(2)])


def recompiles(scale):
    """200 compiles of a small model under torch.compile, one for each batch size."""
    model = _ConvolutionBlock().eval()

    def compile_(hooks, dryrun=True):
        options = {"dryrun": dryrun, "graph_hooks": hooks}
        compiled = torch.compile(
            model, backend="tensorrt", dynamic=False, options=options
        )
        limits = {"recompile_limit": 10**6, "accumulated_recompile_limit": 10**6}
        with torch.no_grad(), torch._dynamo.config.patch(limits):
            for batch in range(round(200 * scale)):
                compiled(torch.ones(batch + 2, 12, 8))

    return compile_


ORDINARY = (bert, convolutions, pretrained)
ODD = (engines, truncating, doubles, cat, recompiles)
