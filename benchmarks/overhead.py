"""What debugtrt adds to a compile: overhead.py [--scale 10] [--mode MODE] [SHAPE ...]

A compile's CPU time varies from run to run by more than debugtrt adds. So one process is
forked into a stock compile and an observed one, and both run on the same core at the same
time. They then meet the same caches, clock speed and neighbours, and their CPU times
compare whole, garbage collections included. `--mode stock` shows the noise that is left.

Two things still depend on what the program did before. One is how near the next full collection
is, so each run starts both sides at another distance from it. The other is how deep the stack is,
so both sides get a roomy one: see `with_room`.

At ten times the size, the two sides also differ by how their memory is laid out, which can
outweigh all that debugtrt does. growth.py is for those sizes.

Linux only. Exits with status 1 if the median of a Recorder's runs of an ordinary shape
misses the target.
"""

import argparse
import contextlib
import functools
import gc
import multiprocessing
import operator
import os
import resource
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import debugtrt

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]


import shapes  # noqa: E402
from debugtrt.launch.progress import ReportingRecorder  # noqa: E402

SHAPES = [*shapes.ORDINARY, *shapes.ODD]
TARGET = 0.03  # for the ordinary shapes
HOOKS = {
    "stock": lambda folder: [],
    "attached": lambda folder: [],
    "noop": lambda folder: [lambda gm, info: None],
    "recorder": lambda folder: [debugtrt.Recorder(folder)],
    "run": lambda folder: [ReportingRecorder(folder)],
}
FORK = multiprocessing.get_context("fork")


class Side(NamedTuple):
    seconds: float  # of CPU, all told
    collections: list[float]  # the seconds of each full garbage collection among them
    peak: int


@contextlib.contextmanager
def quiet():
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        yield


def one_side(compile_, mode, folder, offset, core, barrier, results):
    os.sched_setaffinity(0, {core})
    if mode == "stock":
        debugtrt.detach()
    hooks = HOOKS[mode](folder)
    gc.collect()  # so that both sides are equally far from their next collection
    # A full collection comes once the oldest generation has grown by a quarter.
    aged = [[] for _ in range(int(offset * len(gc.get_objects()) / 4))]
    gc.collect(1)
    marks = []  # when each full collection starts, and when it stops
    gc.callbacks.append(
        lambda _, facts: facts["generation"] == 2 and marks.append(time.process_time())
    )
    barrier.wait()
    start = time.process_time()
    with quiet():
        compile_(hooks)
    seconds = time.process_time() - start
    collections = list(map(operator.sub, marks[1::2], marks[::2]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    results.send(Side(seconds, collections, peak))
    del aged


def paired(compile_, mode, folder, offset):
    """The stock `Side`, and the other."""
    core, barrier = max(os.sched_getaffinity(0)), FORK.Barrier(2)
    sides = []
    for side in ("stock", mode):
        ours, theirs = FORK.Pipe(duplex=False)
        arguments = compile_, side, folder, offset, core, barrier, theirs
        process = FORK.Process(target=one_side, args=arguments)
        process.start()
        theirs.close()
        sides.append((process, ours))
    results = [pipe.recv() for _, pipe in sides]
    for process, _ in sides:
        process.join()
    return results


def megabytes(folder):
    return sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6


def reading(folder):
    """CPU seconds to load the recording and list its stages."""
    gc.freeze()  # `debugtrt stages` has no torch for its collections to walk
    start = time.process_time()
    debugtrt.load(folder).stages()
    return time.process_time() - start


def with_room(compile_):
    """CPython keeps frames in small chunks, and maps one each time that a call crosses into
    it. A hot loop at such an edge pays for that on every call, and any frame more or less
    moves the edges. A huge frame gets a chunk with room for all the others.
    """

    def call(hooks):
        return compile_(hooks)

    call.__code__ = call.__code__.replace(co_stacksize=1 << 16)
    return call


def one_run(compile_, mode, offset):
    """Print one line, and give the share that `mode` adds."""
    gc.unfreeze()  # a real program's collections walk torch's heap too
    with tempfile.TemporaryDirectory() as folder:
        stock, ours = paired(compile_, mode, folder, offset)
        share = ours.seconds / stock.seconds - 1
        collecting = (sum(ours.collections) - sum(stock.collections)) / stock.seconds
        line = (
            f"  stock {stock.seconds:5.1f} s  {mode} {share:+6.1%}, of which "
            f"{collecting:+.1%} in full collections "
            f"({len(ours.collections)} for {len(stock.collections)})  "
            f"memory {ours.peak / stock.peak - 1:+.1%}"
        )
        if mode == "recorder":
            line += f"  {megabytes(folder):.2f} MB  stages {reading(folder):.2f} s"
    print(line, flush=True)
    return share


def measure(shape, scale, mode, runs, build):
    """Print the runs and their median, and say whether the target holds."""
    print(f"{shape.__name__} x{scale:g}", flush=True)
    compile_ = with_room(functools.partial(shape(scale), dryrun=not build))
    shares = [one_run(compile_, mode, (run + 0.5) / runs) for run in range(runs)]
    median = statistics.median(shares)
    missed = mode == "recorder" and shape in shapes.ORDINARY and median > TARGET
    verdict = f"  OVER {TARGET:.0%}" if missed else ""
    print(f"  median {median:+.1%}, worst {max(shares):+.1%}{verdict}", flush=True)
    return not missed


def with_shapes(parser, choices):
    """Parse the command line, whose SHAPE names become their functions in `shapes`."""
    known = {shape.__name__: shape for shape in choices}
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(known))
    arguments = parser.parse_args()
    for name in set(arguments.shapes) - set(known):
        parser.error(f"no shape named {name}; choose from {', '.join(known)}")
    arguments.shapes = [known[name] for name in arguments.shapes or known]
    return arguments


def warm_up():
    """Imports and caches that a process fills once are no part of a compile."""
    with quiet():
        shapes.convolutions(1 / 80)([])
    warnings.simplefilter("ignore")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, action="append", help="repeatable")
    parser.add_argument("--mode", choices=HOOKS, action="append", help="repeatable")
    parser.add_argument("--build", action="store_true", help="and not a dry run")
    parser.add_argument("--runs", type=int, default=3, help="of each; 3 by default")
    arguments = with_shapes(parser, SHAPES)
    warm_up()
    held = [
        measure(shape, scale, mode, arguments.runs, arguments.build)
        for shape in arguments.shapes
        for scale in arguments.scale or [1]
        for mode in arguments.mode or ["recorder"]
    ]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
