"""Run the examples in docsrc/converter_faults.rst on the installed release.

    python benchmarks/converter_examples.py

Each is compiled and built, and its network runs in the engine's place. The exit status is
1 unless exactly those examples go wrong, with no error, that the page lists for the release.
"""

import contextlib
import io
import logging
import re
import sys
from types import SimpleNamespace

import torch

from converter_audit import PAGE, Calls, compile_calls, difference, torch_tensorrt

# Two cells of a table's row: the first and last release with the fault, and the example.
ROW = re.compile(r"- (2\.\d+)(?: to (2\.\d+))?\n +- ``(.+)``\n")


def calls_of(example):
    """`example` as a model, whose inputs are the tensors that its `t(...)` make."""

    def evaluate(t):
        return eval(example, {"torch": torch, "F": torch.nn.functional, "t": t})

    def collect(*args, **kwargs):
        inputs.append(torch.tensor(*args, **kwargs))
        return inputs[-1].clone()

    def model(*tensors):
        given = iter(tensors)
        return evaluate(lambda *args, **kwargs: next(given))

    inputs = []
    evaluate(collect)
    return Calls(model, [SimpleNamespace(input=inputs[0], args=inputs[1:], kwargs={})])


def outcome_of(example):
    calls = calls_of(example)
    (expected,) = calls(*calls.fresh_inputs())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            (actual,) = compile_calls(calls)(*calls.fresh_inputs())
    except Exception as error:
        return "fails", str(error).partition("\n")[0][:100]
    if difference(actual, expected):
        return "wrong", f"{actual[0].tolist()} for {expected[0].tolist()}"
    return "right", ""


def main():
    logging.disable(logging.CRITICAL)
    release = ".".join(torch_tensorrt.__version__.split(".")[:2])
    surprises = 0
    for first, last, example in ROW.findall(PAGE.read_text(encoding="utf-8")):
        outcome, detail = outcome_of(example)
        as_listed = (outcome == "wrong") == (first <= release <= (last or first))
        surprises += not as_listed
        print(f"{'' if as_listed else 'NOT AS LISTED: '}{outcome}: {example}  {detail}")
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
