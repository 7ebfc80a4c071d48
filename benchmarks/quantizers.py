"""What --precision says of pretrained models that ModelOpt has quantized.

    python benchmarks/quantizers.py [MODEL ...] [--formats FP8 INT8 NVFP4] [--places 20]

For each model and format it prints the error when well calibrated, and whether that is an alarm;
the ranking's time in forward passes; and how far its top five agree with switching each
quantizer off in turn. Then it makes one range too wide or too narrow, at seeded places. A place
counts as harmed if the error grows by half.
"""

import argparse
import itertools
import random
import time
from contextlib import suppress

from quantized_models import MODELS, RECIPES, exported

# isort: split
import torch_tensorrt

from debugtrt.checks.precision.quantizer_causes import diagnose, treatments
from debugtrt.checks.precision.quantizer_costs import QuantizedRun, ranked
from debugtrt.checks.verify.signature import ExampleInputs
from debugtrt.graphs.frozen import freeze
from debugtrt.graphs.quantizers import range_position

# A float format loses nothing to a wide range until small values fall out of it.
WIDER = {"FP8": 1e5, "INT8": 100, "NVFP4": 1e6}
NARROWER = 30
HARM = 1.5


class Enough(BaseException):
    pass


def decomposed(program, example):
    """The graph and the inputs that CheckPrecision would get."""
    inputs, found = ExampleInputs(), []

    def take(gm, info):
        if info.error is None:
            inputs.follow(gm, info, {})
            if info.phase == "decomposition":
                found.extend([freeze(gm), inputs.values(gm)])
                raise Enough

    with suppress(Enough):
        torch_tensorrt.dynamo.compile(
            program, [example], graph_hooks=[take], dryrun=True
        )
    return found


def measured(graph, inputs):
    run = QuantizedRun(graph, inputs)
    run.measure()
    return run, diagnose(run)


def seconds(function):
    started = time.process_time()
    function()
    return time.process_time() - started


def top_five(run):
    """By the ranking, and by switching each quantizer off in turn."""
    names = [quantizer.name for quantizer in ranked(run.quantizers.values())]
    return set(names[:5]), set(
        sorted(names, key=lambda name: run.error_with({name}))[:5]
    )


def with_ranges(graph, inputs, factors):
    changed = list(inputs)
    for quantizer, factor in factors:
        at = graph.placeholders.index(
            quantizer.node.args[range_position(quantizer.node)]
        )
        changed[at] = inputs[at] * factor
    run = QuantizedRun(graph, changed)
    run.measure()
    return run


def agreement(run):
    """Switching a quantizer off also changes how all later ones round, which is noise. So this
    also says how far that method agrees with itself, when each range moves by 0.1%.
    """
    quantizers = list(run.quantizers.values())
    ours, off = top_five(run)
    _, again = top_five(
        with_ranges(run.graph, run.inputs, [(q, 1.001) for q in quantizers])
    )
    names = set(run.quantizers)
    alone = set(sorted(names, key=lambda name: -run.error_with(names - {name}))[:5])
    narrowed = (
        (q, 1 / 4) for q in random.Random(1).sample(quantizers, len(quantizers))
    )
    harmful = (
        (q, factor)
        for q, factor in narrowed
        if with_ranges(run.graph, run.inputs, [(q, factor)]).error >= HARM * run.error
    )
    spoiled = list(itertools.islice(harmful, 5))
    both = set.intersection(*top_five(with_ranges(run.graph, run.inputs, spoiled)))
    print(
        f"  top five in common: {len(ours & alone)} with leaving each on alone; {len(ours & off)} "
        f"with switching each off, which has {len(off & again)} with itself; {len(both)} with "
        f"switching each off when {len(spoiled)} harmful ranges are too narrow",
        flush=True,
    )


def plant(graph, inputs, healthy, recipe, places):
    choose = random.Random(0)
    harmed = first = alarms = right_cause = 0
    for number, quantizer in enumerate(
        choose.sample(list(healthy.quantizers.values()), places)
    ):
        factor, cause = [(WIDER[recipe], "too wide"), (1 / NARROWER, "too narrow")][
            number % 2
        ]
        run = with_ranges(graph, inputs, [(quantizer, factor)])
        if run.error < HARM * healthy.error:
            continue
        diagnoses, top = diagnose(run), ranked(run.quantizers.values())[0]
        tried = treatments(run, diagnoses)
        harmed += 1
        first += top.name == quantizer.name
        alarms += bool(tried) and tuple(tried[0].quantizers) == (quantizer.name,)
        right_cause += getattr(diagnoses.get(quantizer.name), "cause", None) == cause
        if top.name != quantizer.name or not tried:
            print(
                f"    {quantizer.name} {cause}: {run.error:.2f}, first {top.name}, {tried[:1]}"
            )
    print(
        f"  {harmed} of {places} places harm it: {first} ranked first, {right_cause} with the "
        f"right cause, {alarms} a fault that names it alone",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--formats", nargs="+", default=list(RECIPES))
    parser.add_argument("--places", type=int, default=20)
    parser.add_argument(
        "--no-agreement", action="store_true", help="it takes four runs a quantizer"
    )
    options = parser.parse_args()
    for name in options.models:
        for recipe in options.formats:
            graph, inputs = decomposed(*exported(name, recipe)[1:])
            run, diagnoses = measured(graph, inputs)
            passes = seconds(lambda: measured(graph, inputs)) / seconds(run.error_with)  # noqa: B023
            print(
                f"{name} in {recipe}: {len(run.quantizers)} quantizers, off by {run.error:.0%}, "
                f"{'an' if treatments(run, diagnoses) else 'no'} alarm, {passes:.1f} passes",
                flush=True,
            )
            if not options.no_agreement:
                agreement(run)
            plant(graph, inputs, run, recipe, options.places)


if __name__ == "__main__":
    main()
