"""What the tests share: ways into the compiler, and a hook that keeps its events."""

import gc
import inspect
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from torch import nn

import debugtrt  # noqa: F401  (before torch_tensorrt, which needs it where there is no GPU)

# isort: split
import torch_tensorrt
from torch_tensorrt.dynamo import lowering

gc.freeze()  # upstream collects after every engine, and need not walk its imports

ROOT = Path(__file__).parents[1]
RELEASE = tuple(int(part) for part in torch_tensorrt.__version__.split(".")[:2])
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Events(list):
    """A hook that is the list of its `info`s."""

    def __call__(self, gm, info):
        self.append(info)

    def of(self, phase):
        return [info for info in self if info.phase == phase]


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class InBlock(nn.Module):
    """A model whose ops, those of `function`, are in the module `block`."""

    def __init__(self, function):
        super().__init__()
        self.block = Applying(function)

    def forward(self, *inputs):
        return self.block(*inputs)


def on_device(model, inputs):
    return model.eval().to(DEVICE), [tensor.to(DEVICE) for tensor in inputs]


def export(model, inputs, dynamic=None):
    """`dynamic` gives the dynamic dimensions of each input of an `InBlock`."""
    model, inputs = on_device(model, inputs)
    shapes = {"inputs": tuple(dynamic)} if dynamic else None
    return torch.export.export(model, tuple(inputs), dynamic_shapes=shapes)


def by_export(model, inputs, dynamic=None, **options):
    program = export(model, inputs, dynamic)
    options = {"min_block_size": 1, **options}
    return torch_tensorrt.dynamo.compile(program, program.example_inputs[0], **options)


def by_torch_compile(model, inputs, dynamic=None, **options):
    """Compile and call once. Returns the output."""
    model, inputs = on_device(model, inputs)
    for tensor, dimensions in zip(inputs, dynamic or (), strict=False):
        for axis, dim in dimensions.items():
            torch._dynamo.mark_dynamic(tensor, axis, min=dim.min, max=dim.max)
    torch._dynamo.reset()
    options = {"min_block_size": 1, "pass_through_build_failures": True, **options}
    with torch.no_grad(), torch._dynamo.config.patch(allow_rnn=True):
        return torch.compile(model, backend="tensorrt", options=options)(*inputs)


PATHS = {"export": by_export, "torch_compile": by_torch_compile}


@contextmanager
def extra_pass(function, index=None):
    """Register a post-lowering pass, last by default, for the block."""
    manager = lowering.ATEN_POST_LOWERING_PASSES
    manager.add_pass_with_index(function, index)
    try:
        yield
    finally:
        manager.passes.remove(function)


def after_converting(op, layer, *arguments):
    """For the block, put `layer`, one of upstream's `impl` functions, behind each `op`."""
    interpreter = torch_tensorrt.dynamo.conversion.TRTInterpreter
    usual = interpreter.call_function

    def planting(self, target, args, kwargs):
        result = usual(self, target, args, kwargs)
        if target is not op:
            return result
        return layer(self.ctx, target, None, "planted", result, *arguments)

    return mock.patch.object(interpreter, "call_function", planting)


def line_of(function, text):
    """`file.py:LINE` of the one line of `function` that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = [i for i, line in enumerate(lines) if text in line]
    return f"{Path(inspect.getfile(function)).name}:{first + offset}"


def python(*arguments, cwd=None, **environment):
    """Run this Python in a new process, which can import the tests' helpers."""
    path = os.pathsep.join(str(ROOT / folder) for folder in ("py", "tests", "examples"))
    env = {**os.environ, "PYTHONPATH": path, **environment}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
