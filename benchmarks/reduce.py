"""How small `debugtrt reduce` makes failing models, and how long it takes.

    python benchmarks/reduce.py

Each converter failure of tests/troubles.py is put in the middle of 2,000 harmless ops.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]

import troubles  # noqa: E402
from support import export  # noqa: E402

BURIED = (
    troubles.in_decomposition,
    troubles.in_converter,
    troubles.in_a_lazily_checked_layer,
    troubles.at_an_engine_input,
)


def harmless(x: torch.Tensor) -> torch.Tensor:
    """Pointwise ops, since those ahead of a failure in a later engine are really built."""
    for _ in range(500):
        x = x.sin() + 1
    return x


class Buried(nn.Module):
    """The troubled model reads the result of 1,000 ops, and feeds 1,000 more."""

    def __init__(self, troubled: nn.Module) -> None:
        super().__init__()
        self.troubled = troubled

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        first, *others, filler = inputs
        filler = harmless(filler)
        result = self.troubled(first + filler.sum().to(first.dtype), *others)
        return harmless(filler + result.float().sum())


def measure(name: str, program: torch.export.ExportedProgram) -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(program, Path(folder, "model.pt2"))
        command = [sys.executable, "-m", "debugtrt", "reduce", "model.pt2"]
        command += ["--set", "min_block_size=1"]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    outcome = re.match(r"Reduced.*\n.*", done.stdout)
    said = outcome[0] if outcome else done.stderr.splitlines()[-1]
    print(f"{name}: {seconds:.0f} s. {said}", flush=True)


def main() -> None:
    torch.manual_seed(0)
    measure("in_the_build", export(*troubles.in_the_build()))
    for trouble in BURIED:
        model, inputs, *dynamic = trouble()
        dynamic = [[*shapes, {}] for shapes in dynamic]
        inputs = [*inputs, torch.ones(1, 4)]
        measure(trouble.__name__, export(Buried(model), inputs, *dynamic))


if __name__ == "__main__":
    main()
