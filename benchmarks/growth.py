"""How a Recorder's cost grows with the graph: growth.py [--scale 0.1] [SHAPE ...]

Each shape is compiled at one size and at ten times that. The compiler's own time grows faster
than the graph, and at the larger size its noise is more than all that debugtrt does. So this
does not subtract a stock compile, as overhead.py does. It samples the stack, and adds up the
CPU time under debugtrt's frames. Garbage collections are left out; overhead.py counts them.

Linux only. Exits with status 1 if a cost grows by more than `LIMIT`. The float64 engines are
quadratic for the compiler too, and there a cost may grow as fast as the compiler's time.
"""

import argparse
import functools
import gc
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import debugtrt
import overhead
import shapes

FACTOR = 10
LIMIT = 2 * FACTOR  # a large graph outgrows the CPU's caches; a square would give 100
SCALABLE = [shape for shape in overhead.SHAPES if shape is not shapes.pretrained]
INTERVAL = 0.001
PACKAGE = Path(debugtrt.__file__).parent
# These only stand round a call of the compiler's, and what runs inside it is not ours.
WRAPPERS = {"in_scope", "run_pass", "validate", "trace_with_origins", "watched"}


class Cost(NamedTuple):
    compiler: float  # CPU seconds
    own: float
    megabytes: float
    reading: float


@functools.cache
def is_in_package(file):
    """The no-GPU mode is the same with and without a Recorder."""
    path = Path(file)
    return PACKAGE in path.parents and path.parent.name != "nogpu"


def is_ours(innermost):
    frame = innermost
    while frame is not None:
        code = frame.f_code
        if is_in_package(code.co_filename) and (
            frame is innermost or code.co_name not in WRAPPERS
        ):
            return True
        frame = frame.f_back
    return False


class Sampler:
    """Gives the CPU time since the last sample to whoever is running now."""

    def __init__(self):
        self.seconds = {True: 0.0, False: 0.0}  # by whether they are ours
        self._last = time.thread_time()
        self._collecting_since = 0.0

    def __enter__(self):
        gc.callbacks.append(self._skip_collection)
        signal.signal(signal.SIGALRM, self._sample)
        signal.setitimer(signal.ITIMER_REAL, INTERVAL)
        return self

    def __exit__(self, *error):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        gc.callbacks.remove(self._skip_collection)

    def _skip_collection(self, phase, facts):
        if phase == "start":
            self._collecting_since = time.thread_time()
        else:
            self._last += time.thread_time() - self._collecting_since

    def _sample(self, number, frame):
        # A signal that came during a collection is handled at the start of its callback.
        if frame.f_code is not self._skip_collection.__code__:
            spent = time.thread_time() - self._last
            self.seconds[is_ours(frame)] += spent
            self._last = time.thread_time()
        signal.setitimer(signal.ITIMER_REAL, INTERVAL)


def cost_of(shape, scale):
    compile_ = shape(scale)
    with tempfile.TemporaryDirectory() as folder:
        hooks = [debugtrt.Recorder(folder)]
        with overhead.quiet(), Sampler() as sampler:
            compile_(hooks)
        spent = sampler.seconds
        size = overhead.megabytes(folder)
        return Cost(spent[False], spent[True], size, overhead.reading(folder))


def measure(shape, scale):
    """Print both costs and their ratio, and say whether the growth is within the limit."""
    print(shape.__name__, flush=True)
    costs = []
    for size in (scale, scale * FACTOR):
        with ProcessPoolExecutor(1, overhead.FORK) as fresh:
            cost = fresh.submit(cost_of, shape, size).result()
        costs.append(cost)
        print(
            f"  x{size:<4g} compiler {cost.compiler:6.1f} s  own {cost.own:6.2f} s "
            f"({cost.own / cost.compiler:.1%})  {cost.megabytes:5.2f} MB  "
            f"stages {cost.reading:.2f} s",
            flush=True,
        )
    growth = Cost(*(large / small for small, large in zip(*costs, strict=True)))
    limit = max(LIMIT, growth.compiler) if shape is shapes.doubles else LIMIT
    held = max(growth.own, growth.megabytes, growth.reading) <= limit
    ratios = ", ".join(f"{name} x{by:.1f}" for name, by in growth._asdict().items())
    print(f"  grows: {ratios}{'' if held else f'  OVER x{limit:.0f}'}", flush=True)
    return held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the smaller size")
    arguments = overhead.with_shapes(parser, SCALABLE)
    overhead.warm_up()
    held = [measure(shape, arguments.scale) for shape in arguments.shapes]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
