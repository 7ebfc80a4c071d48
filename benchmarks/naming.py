"""What naming and tagging layers adds to building an engine, and a hook to many engines.

    python benchmarks/naming.py [--runs N] [CASE ...]

Each run forks two processes, pins both to one core at the same time so that they meet the same
noise, and compares their CPU times. The case `control` shows what noise is left.
"""

import argparse
import contextlib
import functools
import io
import os
import statistics
import sys
import time
from pathlib import Path

import debugtrt

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import torch

import models
from support import InBlock, by_export, export, torch_tensorrt

dynamo = torch_tensorrt.dynamo


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in range(100))

    def forward(self, x):
        for layer in self.layers:
            x = (layer(x).relu() * 0.5 + x).tanh()
        return x


def repeated(step, count):
    def chain(x):
        for _ in range(count):
            x = step(x)
        return x

    return InBlock(chain), [torch.rand(2, 16)]


def convolutions():
    pairs = [(torch.nn.Conv2d(8, 8, 3, padding=1), torch.nn.ReLU()) for _ in range(250)]
    layers = [layer for pair in pairs for layer in pair]
    return torch.nn.Sequential(*layers), [torch.rand(1, 8, 8, 8)]


def unnamed_and_named(model, inputs, name_layers=True):
    """Convert and build the model's one engine. Lowering is done beforehand, and not timed."""
    gm = by_export(model, inputs, dryrun=True)._run_on_acc_0
    specs = dynamo.partitioning.construct_submodule_inputs(gm)
    build = functools.partial(dynamo.conversion.convert_module, gm, specs)
    return [
        functools.partial(build, dynamo.CompilationSettings(name_layers=named))
        for named in (False, name_layers)
    ]


def stock_and_hooked(model, inputs):
    """A whole dry run, in which every engine has a stage that shows the top graph."""
    program = export(model, inputs)
    options = {"min_block_size": 1, "dryrun": True, "truncate_double": True}
    run = functools.partial(dynamo.compile, program, inputs, **options)

    def stock():
        debugtrt.detach()
        run()

    return stock, functools.partial(run, graph_hooks=lambda gm, info: None)


CASES = {
    "control": lambda: unnamed_and_named(*models.bert(12), name_layers=False),
    "bert": lambda: unnamed_and_named(*models.bert(12)),
    "convolutions": lambda: unnamed_and_named(*convolutions()),
    "linear": lambda: unnamed_and_named(Residual(), [torch.rand(2, 16)]),
    "pointwise": lambda: unnamed_and_named(
        *repeated(lambda x: (x.sin() * 2 + x).tanh(), 125)
    ),
    "hook-bert": lambda: stock_and_hooked(*models.bert(12)),
    "hook-50-engines": lambda: stock_and_hooked(
        *repeated(lambda x: x.sin().digamma(), 50)
    ),
    "hook-500-engines": lambda: stock_and_hooked(
        *repeated(lambda x: x.sin().digamma(), 500)
    ),
}


def fork(work):
    """Start `work` in a new process. Returns a function that waits for its CPU time."""
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
            start = time.process_time()
            work()
            os.write(write, str(time.process_time() - start).encode())
        finally:
            os._exit(0)
    os.close(write)

    def wait():
        os.waitpid(child, 0)
        with open(read) as result:
            return float(result.read())

    return wait


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    # What only a process's first build does would make every share look smaller.
    by_export(InBlock(torch.sin), [torch.ones(2)])
    for name in arguments.cases or CASES:
        shares = []
        with contextlib.redirect_stdout(io.StringIO()):
            pair = CASES[name]()
            for _ in range(arguments.runs):
                plain, ours = (wait() for wait in [fork(work) for work in pair])
                shares.append(100 * (ours / plain - 1))
        print(
            f"{name:<17} {plain:5.1f} s {statistics.median(shares):+5.1f}% "
            f"(from {min(shares):+.1f} to {max(shares):+.1f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
