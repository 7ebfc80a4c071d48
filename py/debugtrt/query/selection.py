"""A part of a recording, as a recording. Its compiles keep their numbers."""

from __future__ import annotations

from dataclasses import replace

from .model import RecordingError
from .recording import Recording
from .runs import RecordedRun, all_runs, numbers


def only_run(recording: Recording, number: int) -> Recording:
    """Runs count from 0 in the order that they began, and from -1 for the newest."""
    runs = all_runs(recording.compiles, recording.trace_logs)
    if not -len(runs) <= number < len(runs):
        listed = "; ".join(f"{n} has {_contents(run)}" for n, run in enumerate(runs))
        raise RecordingError(f"There is no run {number}. Run {listed}.")
    run = runs[number]
    logs = [log for log in recording.trace_logs if log.run == run.id]
    return replace(recording, compiles=run.compiles, trace_logs=logs)


def _contents(run: RecordedRun) -> str:
    found = [compile_.number for compile_ in run.compiles]
    return f"compile {numbers(found)}" if found else "no compile"


def only_compile(recording: Recording, number: int) -> Recording:
    """One compile, and what Dynamo says of the function that it is a graph of."""
    compile_ = recording.compile(number)
    name, logs = compile_.file.name, []
    for log in recording.trace_logs:
        traces = [replace(t, compiles=[name]) for t in log.traces if name in t.compiles]
        logs += [replace(log, traces=traces)] if traces else []
    return replace(recording, compiles=[compile_], trace_logs=logs)
