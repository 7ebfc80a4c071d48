"""Record the sample of the current format. Run it once for each new format version.

A released sample is never made again: it stands for the recordings that users have.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import debugtrt
from debugtrt.format.records import FORMAT

# isort: split
import torch
import torch_tensorrt


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return x * self.gain.exp()


class Good(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = Scale()

    def forward(self, x):
        return self.scale(x).digamma().cos()


class Rank(torch.nn.Module):
    def forward(self, x):
        return x.sigmoid().topk(2).values * 2


def annotate(gm, info):
    if info.name == "constant_fold":
        info.findings.append({"kind": "note", "message": "a finding"})


here = Path(__file__).resolve().parent
folder = here / f"format_{FORMAT}"
if folder.exists():
    sys.exit(f"{folder} exists, and must stay as it is.")
bad = torch.nn.Sequential()
bad.add_module("block", Rank())
for model, hooks in ((Good(), [annotate]), (bad, [])):
    with (
        contextlib.suppress(ValueError),
        debugtrt.hooks(debugtrt.Recorder(folder), hooks),
    ):
        torch_tensorrt.compile(model, inputs=[torch.ones(4)], min_block_size=1)


def in_pieces(x):
    x = x.cos()
    print("a graph break")
    return x.sin()


# Under torch.compile, in a folder of its own: a break, and then a recompile.
os.environ["DEBUGTRT_STAND_IN"] = "1"
options = {"min_block_size": 1, "graph_hooks": debugtrt.Recorder(folder / "dynamo")}
compiled = torch.compile(in_pieces, backend="tensorrt", options=options)
for size in (4, 8):
    compiled(torch.ones(size))

# Under `debugtrt run`, in a third folder: Verify stops a compile, and the program with it.
command = ["-m", "debugtrt", "run", "--verify", "-o", folder / "stopped"]
subprocess.run(
    [sys.executable, *command, "examples/wrong_total.py"], cwd=here.parents[1]
)

prefix = str(Path(torch.__file__).parents[4])  # the environment that holds torch
for file in folder.rglob("*.*json*"):  # leave out this machine's paths
    file.write_text(
        file.read_text()
        .replace(f"{here}/", "")
        .replace(prefix, "")
        .replace(f"{here.parents[1]}/", "")
    )
