"""How often `why` names the right line, on failures from Torch-TensorRT's tracker.

python benchmarks/failures.py [--show] [CASE ...]

Each case has the number of the upstream issue or pull request that led to it.
`# guilty` marks the line to name; on the `def`, it means the last input. Harmless lines stand
around it, so that a guess shows. A case that compiles on this release is not counted.
"""

import argparse
import collections
import gc
import inspect
import os
import re
import sys
import tempfile
import traceback
from pathlib import Path

os.environ["DEBUGTRT_STAND_IN"] = "1"

import debugtrt

# isort: split
import torch
import torch._inductor.constant_folding  # once, and not in each child
import torch_tensorrt
from torch import nn, ones
from torch.nn import functional

CASES = {}


def case(upstream, *inputs, dynamic=(), **options):
    """`dynamic` lists the (input, dimension) pairs that share one changing size."""

    def register(model):
        CASES[model.__name__] = upstream, model, inputs, dynamic, options
        return model

    return register


def ids(*shape):
    return torch.zeros(shape, dtype=torch.long)


@case(4487, ones(3, 6))
def sort_without_a_dim(x):
    scores = x.tanh()
    ranked = scores.sort().values  # guilty
    return ranked * 2


@case(4487, ones(3, 6))
def sort_of_a_scalar(x):
    total = x.sum()
    ranked = total.sort(0).values  # guilty
    return ranked * 2


@case(4486, ones(6, 3), dynamic=[(0, 0)])
def slice_from_a_computed_start(x):
    doubled = torch.cat([x, x, x])
    tail = doubled[-2 * x.shape[0] :]  # guilty
    return tail.cos()


@case(4447, ones(7, 4))
def embedding_of_constant_ids(table):
    scaled = table * 3
    rows = functional.embedding(torch.tensor([[5, 2]]), scaled)  # guilty
    return rows.cos()


@case(4456, ones(5), dynamic=[(0, 0)])
def arange_with_a_fractional_step(x):
    level = x.mean()
    grid = torch.arange(0, x.shape[0], 0.5)  # guilty
    return grid * level


@case(4625, ones(5), dynamic=[(0, 0)])
def arange_from_a_dynamic_start(x):
    seen = x.shape[0]
    places = torch.arange(seen, 2 * seen)  # guilty
    shifted = places + 1
    return shifted * x


@case(4401, ones(3, dtype=torch.complex64), None)
def complex_beside_an_absent_input(z, bias):  # guilty
    square = z * z
    return square if bias is None else square + bias


@case(4520, ones(3, 5), ids(3, 1))
def scatter_of_a_number(x, places):
    base = x.tanh()
    marked = base.scatter(1, places, 0.5)  # guilty
    return marked.cos()


@case(4520, ids(3, 5), ones(3, 4), ids(3, 1))
def scatter_of_an_argmax(tokens, logits, places):
    best = logits.argmax(1, keepdim=True)  # guilty
    written = tokens.scatter(1, places, best)
    return written + 1


@case(4512, ones(3, 8), ones(3, 5))
def write_with_an_open_end(x, new):
    base = x.tanh()
    base[:, 3:] = new  # guilty
    return base.cos()


@case(3326, ones(1, 2, 8), ones(2, 2, 3), ones(2))
def transposed_conv_with_computed_weights(x, weight, bias):
    scaled = weight * 2
    wide = functional.conv_transpose1d(x, scaled, bias, 2, 0, 1)  # guilty
    return wide.cos()


@case(3124, ones(2, 3))
def pad_with_an_empty_table(x):
    base = x.tanh()
    rows = torch.cat([base, torch.zeros(0, 3, dtype=torch.float64)])  # guilty
    return rows.float().cos()


@case(4520, ones(3, 5), ids(3, 2))
def topk_indices_written_in_place(scores, tokens):
    best = scores.topk(2).indices  # guilty
    flipped = best.flip(0)
    written = tokens.scatter(1, ids(3, 2), flipped)
    return written + 1


@case(3019, ones(5, 3), dynamic=[(0, 0)])
def full_of_a_size(x):
    hidden = x.tanh()
    counts = torch.full((2, 3), x.shape[0])  # guilty
    return hidden.sum(0) / counts


@case(2542, ones(1, 2, 8), ones(3, 2, 3), ones(3), dynamic=[(1, 0), (2, 0)])
def conv_with_a_dynamic_filter_count(x, weight, bias):
    scaled = weight * 2
    wide = functional.conv1d(x, scaled, bias)  # guilty
    return wide.cos()


@case(
    4614, ones(6), dynamic=[(0, 0)], torch_executed_ops={"torch.ops.aten.sin.default"}
)
def half_a_size_between_engines(x):
    half = x.shape[0] / 2  # guilty
    wave = (x * half).sin()
    return wave * half


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def compile_case(model, inputs, dynamic, options):
    size = torch.export.Dim("size", min=2, max=16)
    shapes = [
        {dim: size for at, dim in dynamic if at == place} or None
        for place in range(len(inputs))
    ]
    program = torch.export.export(
        Calling(model), inputs, dynamic_shapes=[tuple(shapes)]
    )
    torch_tensorrt.dynamo.compile(program, list(inputs), min_block_size=1, **options)


def fails(folder, *arguments):
    """In a child process, since a case may crash or leave state behind."""
    sys.stdout.flush()
    if not os.fork():
        log = os.open(folder / "log.txt", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
        try:
            with torch.no_grad(), debugtrt.hooks(debugtrt.Recorder(folder)):
                compile_case(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.wait()[1] != 0


def verdict(model, text):
    lines, first = inspect.getsourcelines(model)
    (at,) = (at for at, line in enumerate(lines) if "# guilty" in line)
    named = re.search(rf"your code +{Path(__file__).name}:(\d+)", text)
    if lines[at].startswith("def "):
        name = f"inputs_{len(inspect.signature(model).parameters) - 1}"
        if re.search(rf"(^|cause is ){name}\b", text):
            return "right line"
    if named is None:
        return "no line"
    return "right line" if int(named[1]) == first + at else "wrong line"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--show", action="store_true", help="print each answer")
    given = parser.parse_args()
    score = collections.Counter({"right line": 0, "no line": 0, "wrong line": 0})
    gc.freeze()
    for name in given.cases or CASES:
        upstream, model, *rest = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            text, result = "", "compiles"
            if fails(Path(folder), model, *rest):
                if any(Path(folder).glob("compile-*.jsonl")):
                    text = debugtrt.load(folder).why().text
                result = verdict(model, text)
                score[result] += 1
        print(f"{name:36}{upstream:6}   {result}", flush=True)
        if given.show and text:
            print(f"{text}\n")
    counts = ", ".join(f"{count} {result}" for result, count in score.items())
    print(f"Torch-TensorRT {torch_tensorrt.__version__}: {counts}")


if __name__ == "__main__":
    main()
