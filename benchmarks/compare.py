"""How long `debugtrt compare` takes beside `import torch`: compare.py [--layers 480] [A B]

With no recordings, it makes two dry runs of a narrow BERT, which take minutes. The second has
its attention decomposed, so every layer differs. Times are the CPU times of whole processes.
"""

import argparse
import contextlib
import io
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import debugtrt

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]

ROUNDS = 5


def record(layers, folders):
    import torch
    import torch_tensorrt

    from models import bert

    model, inputs = bert(layers)
    for folder, decompose in zip(folders, (False, True), strict=True):
        with contextlib.redirect_stdout(io.StringIO()):
            torch_tensorrt.dynamo.compile(
                torch.export.export(model, tuple(inputs)),
                inputs,
                dryrun=True,
                decompose_attention=decompose,
                graph_hooks=debugtrt.Recorder(folder),
            )


def cpu_seconds(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return used() - before


def measure(before, after):
    for folder in (before, after):
        nodes = max(
            stage["nodes"] for stage in debugtrt.load(folder).stages()[0]["stages"]
        )
        print(f"{folder}: {nodes} nodes")
    rounds = [
        (
            cpu_seconds("-m", "debugtrt", "compare", before, after),
            cpu_seconds("-c", "import torch"),
        )
        for _ in range(ROUNDS)
    ]
    ratios = [ours / torchs for ours, torchs in rounds]
    seconds = statistics.median(ours for ours, _ in rounds)
    print(
        f"compare takes {seconds:.2f} s: {statistics.median(ratios):.2f} of import torch "
        f"(worst {max(ratios):.2f}, target 1)"
    )
    return statistics.median(ratios) < 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=480)
    parser.add_argument("recordings", nargs="*", help="two; they are made if missing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = arguments.recordings or [f"{scratch}/a", f"{scratch}/b"]
        if not Path(folders[0]).exists():
            record(arguments.layers, folders)
        return measure(*folders)


if __name__ == "__main__":
    sys.exit(not main())
