"""A `.pt2` from a GPU machine. The test makes one by editing the devices in an archive."""

import io
import re
import zipfile
from unittest import mock

import pytest
import torch

import troubles
from debugtrt.launch.program import compile_program, load_program
from support import DEVICE, export, line_of, python

pytestmark = pytest.mark.nogpu


def save_as_from_a_gpu(program, path):
    saved = io.BytesIO()
    # The example inputs are pickled, with the name of their device.
    with mock.patch.object(torch.serialization, "location_tag", lambda _: "cuda:1"):
        torch.export.save(program, saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(".json"):
                here = rb'"type": ?"(cpu|cuda)", ?"index": ?(null|0)'
                data = re.sub(here, b'"type": "cuda", "index": 1', data)
            target.writestr(name, data)


class NamesItsDevice(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)
        self.register_buffer("shift", torch.randn(8), persistent=False)
        self.scale = torch.randn(8, device=DEVICE)

    def forward(self, x):
        y = self.linear(x + torch.arange(8, device=x.device).float()) * self.scale
        heads = (y + self.shift).view(1, 1, -1, 8)
        attend = torch.ops.aten._scaled_dot_product_efficient_attention
        return attend(heads, heads, heads, None, False)[0]


def test_it_loads_compiles_and_computes_the_same(tmp_path, stand_in):
    model, x = NamesItsDevice(), torch.randn(4, 8, device=DEVICE)
    save_as_from_a_gpu(export(model, [x]), tmp_path / "gpu.pt2")
    with pytest.raises((RuntimeError, AssertionError)):
        torch.export.load(tmp_path / "gpu.pt2")

    compiled = compile_program(load_program(tmp_path / "gpu.pt2"), min_block_size=1)
    torch.testing.assert_close(compiled(x), model(x))


def test_run_explains_its_failure(tmp_path):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    program = export(*troubles.in_a_lazily_checked_layer())
    save_as_from_a_gpu(program, tmp_path / "model.pt2")
    command = "run", "model.pt2", "--set", "min_block_size=1", "-o", "out"
    done = python("-m", "debugtrt", *command, cwd=tmp_path)
    assert done.returncode == 1 and "Next: debugtrt why out\n" in done.stderr
    assert line_of(troubles.in_a_lazily_checked_layer, "torch.topk") in done.stderr
