"""Audit the installed converters against the sample inputs of torch's OpInfo database.

    python benchmarks/converter_audit.py [OP ...] [--samples N] [--output FILE]

Each op's samples are exported and compiled as a dry run, and run with `debugtrt.Network`
in each engine's place. A sample whose result differs from eager PyTorch's is compiled
again alone, with a real build, and is a finding only if nothing fails on the way. The exit
status is 1 if there is a finding for an op that docsrc/converter_faults.rst does not name.
"""

import argparse
import collections
import contextlib
import functools
import gc
import json
import logging
import multiprocessing
import os
import re
import sys
import typing
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from debugtrt.network.errors import CannotEvaluate, LayerError, UndefinedResult

os.environ.update(DEBUGTRT_NO_GPU="1", DEBUGTRT_STAND_IN="1")
import torch_tensorrt

PAGE = Path(__file__).parents[1] / "docsrc/converter_faults.rst"
# The share of `--samples` that each dtype gets.
DTYPES = {torch.float32: 1, torch.int64: 0.5, torch.bool: 0.25}
# Random, uninitialised, sparse, complex, or not traceable into ATen at all.
LEFT_OUT = re.compile(
    r"empty|rand|dropout|bernoulli|multinomial|rrelu|fractional|lowrank|resize_|sparse|"
    r"jiterator|fft|^(normal|uniform|cauchy|exponential|geometric|log_normal|i?stft)\b"
)
SECONDS_FOR_AN_OP = 60


@torch.library.custom_op("audit::gate", mutates_args=())
def gate(x: torch.Tensor, after: list[torch.Tensor], sample: int) -> torch.Tensor:
    """Having no converter, this keeps each sample's ops in engines of their own."""
    Calls.running = sample
    return x.clone()


gate.register_fake(lambda x, after, sample: torch.empty_like(x))


class Calls(torch.nn.Module):
    """An op on several samples in turn, since a compile's cost is mostly fixed."""

    running = 0  # the position of the sample that is being computed

    def __init__(self, op, samples):
        super().__init__()
        self.op = op
        self.calls = [((s.input, *s.args), s.kwargs) for s in samples]

    def forward(self, *tensors):
        given, results, last = iter(tensors), [], []
        for position, call in enumerate(self.calls):
            leaves, structure = pytree.tree_flatten(call, is_leaf=is_size)
            for i, leaf in enumerate(leaves):
                if torch.is_tensor(leaf):
                    x = next(given)
                    leaves[i] = gate(x, last, position) if len(self.calls) > 1 else x
            args, kwargs = pytree.tree_unflatten(leaves, structure)
            results.append(pytree.tree_leaves(self.op(*args, **kwargs)))
            last = list(filter(torch.is_tensor, results[-1]))
        return results

    def fresh_inputs(self):
        tensors = filter(torch.is_tensor, pytree.tree_leaves(self.calls))
        return tuple(x.clone(memory_format=torch.contiguous_format) for x in tensors)


def is_size(value):
    return isinstance(value, torch.Size)


def compile_calls(calls, **options):
    program = torch.export.export(calls, calls.fresh_inputs())
    return torch_tensorrt.dynamo.compile(
        program, calls.fresh_inputs(), min_block_size=1, **options
    )


def run_unbuilt(calls):
    """The samples' results with networks in the engines' place, and what each one met."""
    networks, met = {}, collections.defaultdict(set)

    def keep(gm, info):
        if info.phase == "submodule" and info.runs_in == "tensorrt":
            networks[info.name] = info.network

    def as_engine(network, in_pytorch, *inputs):
        seen = met[Calls.running]
        seen.add("right")
        if network is None or any(layer.rejected for layer in network.layers):
            seen.add("fails loudly")
            return in_pytorch(*inputs)
        try:
            outputs = network.run(*inputs)
        except LayerError:
            seen.add("suspect")
            return in_pytorch(*inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    module = compile_calls(calls, dryrun=True, graph_hooks=[keep])
    for name, network in networks.items():
        engine = module.get_submodule(name)
        engine.forward = functools.partial(as_engine, network, engine.forward)
    Calls.running = 0
    return module(*calls.fresh_inputs()), met


def difference(actual, expected):
    """How two lists of results differ, or None."""
    try:
        torch.testing.assert_close(
            actual, expected, rtol=1e-3, atol=1e-3, equal_nan=True
        )
    except (AssertionError, TypeError) as error:
        return " ".join(str(error).split())[:160]
    return None


def screen(op, samples, splits=3):
    """(sample, outcome) for each. A compile that fails is tried again in halves."""
    calls = Calls(op, samples)
    try:
        expected = calls(*calls.fresh_inputs())
        actual, met = run_unbuilt(calls)
    except Exception:
        half = len(samples) // 2
        if half and splits:
            yield from screen(op, samples[:half], splits - 1)
            yield from screen(op, samples[half:], splits - 1)
        else:
            yield from ((sample, "in a compile that fails") for sample in samples)
        return
    for position, sample in enumerate(samples):
        if difference(actual[position], expected[position]):
            met[position].add("suspect")
        worst = [x for x in ("fails loudly", "suspect", "right") if x in met[position]]
        yield sample, worst[0] if worst else "stays in PyTorch"


def confirm(op, sample):
    """(outcome, detail) of a suspect sample, compiled alone and built."""
    calls = Calls(op, [sample])
    expected = calls(*calls.fresh_inputs())
    try:
        actual = compile_calls(calls)(*calls.fresh_inputs())
    except UndefinedResult as error:
        return "undefined", str(error)
    except CannotEvaluate as error:
        return "cannot evaluate", str(error)
    except Exception:
        return "fails loudly", None
    if not difference(actual, expected):
        return "right", None
    as_vectors = pytree.tree_map_only(
        torch.Tensor, torch.atleast_1d, (actual, expected)
    )
    if wrong := difference(*as_vectors):
        return "wrong", wrong
    return "wrong rank", "a scalar and a vector of one element are confused"


def spread(samples, count):
    """At most `count` of the samples, from the first to the last."""
    if len(samples) <= count:
        return samples
    last = len(samples) - 1
    return [samples[round(i * last / max(count - 1, 1))] for i in range(count)]


def describe(sample):
    def short(value):
        if not torch.is_tensor(value):
            return value
        return value.tolist() if value.numel() < 5 else f"<{tuple(value.shape)}>"

    call = (sample.input, *sample.args, sample.kwargs)
    return str(pytree.tree_map(short, call, is_leaf=is_size))[:200]


def audit(info, cap, send):
    """Runs in a process of its own, since TensorRT or a converter may crash."""
    quiet = os.open(os.devnull, os.O_WRONLY)
    os.dup2(quiet, 1), os.dup2(quiet, 2)
    torch.manual_seed(0)
    dtypes = {
        sample: str(dtype).removeprefix("torch.")
        for dtype, share in DTYPES.items()
        if dtype in info.supported_dtypes("cpu")
        for sample in spread(list(info.sample_inputs("cpu", dtype)), round(cap * share))
    }
    for sample, outcome in screen(info.op, list(dtypes)) if dtypes else ():
        detail = None
        if outcome == "suspect":
            outcome, detail = confirm(info.op, sample)
        send((outcome, dtypes[sample], detail and f"{describe(sample)}: {detail}"))


def hasten_export():
    """Spare torch half of each decomposition's time. Neither change alters a result."""
    ops = torch._export.utils._collect_all_valid_cia_ops()  # listed anew on each call
    torch.export.exported_program._collect_all_valid_cia_ops = ops.copy
    torch._ops.Callable = (
        typing.Callable
    )  # caches an annotation that is built 10,000 times


def in_child(info, cap):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=audit, args=(info, cap, sender.send)
    )
    child.start()
    sender.close()
    rows = []
    with contextlib.suppress(EOFError):
        while receiver.poll(SECONDS_FOR_AN_OP):
            rows.append(receiver.recv())
        child.kill()
    child.join()
    if child.exitcode:
        rows.append(("cut short", "", f"exit code {child.exitcode}"))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", help="OpInfo names; by default, all")
    parser.add_argument(
        "--samples", type=int, default=8, help="for each op, in float32"
    )
    parser.add_argument("--output", type=Path, help="write every outcome here, as JSON")
    options = parser.parse_args()
    if unknown := set(options.ops) - {info.name for info in op_db}:
        parser.error(f"OpInfo has no op named {', '.join(sorted(unknown))}.")
    chosen = [
        info
        for info in op_db
        if (info.name in options.ops if options.ops else not LEFT_OUT.search(info.name))
    ]
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    # The children inherit what a first compile loads and caches.
    relu = next(info for info in op_db if info.name == "nn.functional.relu")
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        confirm(relu.op, next(iter(relu.sample_inputs("cpu", torch.float32))))
    hasten_export()
    gc.freeze()

    page, results, unlisted = PAGE.read_text(encoding="utf-8"), {}, set()
    for info in chosen:
        rows = results[info.full_name] = in_child(info, options.samples)
        for outcome, dtype, detail in rows:
            if detail:
                print(f"{info.full_name} {dtype}: {outcome}: {detail}", flush=True)
                if f"``{info.name.removeprefix('nn.functional.')}``" not in page:
                    unlisted.add(info.name)
    if options.output:
        options.output.write_text(json.dumps(results, indent=1))
    counts = collections.Counter(row[0] for rows in results.values() for row in rows)
    print(f"Torch-TensorRT {torch_tensorrt.__version__}, {len(chosen)} ops; samples:")
    for outcome, count in counts.most_common():
        print(f"{count:6} {outcome}")
    if unlisted:
        print(f"Not in {PAGE.name}: {', '.join(sorted(unlisted))}")
    return bool(unlisted)


if __name__ == "__main__":
    sys.exit(main())
