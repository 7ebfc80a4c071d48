"""What `run` says when the program has ended."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from ..query.failure import explain_failure
from ..query.model import Compile
from .notes import COMPILED, FAILED, RUNNING
from .run import RunResult
from .shell import command
from .signals import death_of

_FRAMES_SHOWN = 40
_KILLED = "It leaves no stack. The system sends it when memory runs out, among others."


def summary(result: RunResult, folder: str) -> Iterator[str]:
    """The lines to print. `folder` is the recording's, as the user gave it."""
    yield from _deaths(result)
    if not result.compiles:
        yield "debugtrt: nothing was recorded: the program began no Torch-TensorRT compile."
        return

    states = Counter(note.state for note in result.compiles)
    reports = [c.report for c in result.recorded if c.report and c.status == "compiled"]
    left = sum(len(report.fallbacks) for report in reports)
    troubles = [
        f"{states[state]} {words}"
        for state, words in ((FAILED, "failed"), (RUNNING, "did not finish"))
        if states[state]
    ]
    if missing := unrecorded(result):
        outcome = ", ".join([f"{states[COMPILED]} succeeded", *troubles])
        yield (
            f"\ndebugtrt: {len(result.compiles)} compile(s) ran: {outcome}. The recording "
            f"of {missing} in {folder} is incomplete, so findings may be missing. Free "
            "some space, or record to another folder with -o."
        )
    else:
        engines = sum(report.engines for report in reports)
        built = f"{engines} engine(s), {left} op(s) left to PyTorch"
        outcome = ", ".join(troubles) or built
        yield f"\ndebugtrt: recorded {len(result.compiles)} compile(s) in {folder}: {outcome}."

    for compile_ in result.recorded:
        for finding in compile_.findings:
            yield f"  {finding.get('message', finding)}"
    # Ranks and recompiles often fail alike.
    failed = (c for c in result.recorded if c.failed is not None)
    yield from dict.fromkeys(explain_failure(compile_).text for compile_ in failed)
    if result.recorded:
        query = "why" if troubles else "partitions" if left else "stages"
        yield f"Next: {command('debugtrt', query, folder)}"


def unrecorded(result: RunResult) -> int:
    """How many compiles ended, without their recordings saying so."""
    ended = sum(note.state != RUNNING for note in result.compiles)
    whole = sum(c.status == "compiled" or c.failed is not None for c in result.recorded)
    return max(ended - whole, 0)


def _deaths(result: RunResult) -> Iterator[str]:
    """Each process that was killed, crashed, or ended in the middle of a compile."""
    running: dict[int, list[str]] = {}
    recorded = {compile_.file.name: compile_ for compile_ in result.recorded}
    for note in result.compiles:
        if note.state == RUNNING:
            running.setdefault(note.process, []).append(_place(recorded.get(note.file)))
    death = death_of(result.status)
    # Pools end their idle workers with SIGTERM, so a stack alone does not mean a crash.
    crashes = {
        process: found[1]
        for process, stack in result.stacks.items()
        if (found := re.search(r"^Fatal Python error: (.*)", stack, re.MULTILINE))
    }
    # On Ctrl-C Python has printed the traceback itself.
    killed = [result.process] if death and death != "SIGINT" else []
    for process in dict.fromkeys([*crashes, *running, *killed]):
        first = process == result.process
        who = "the program" if first else f"process {process} of the program"
        if first and death:
            how = f"was killed by {death}"
        elif process in crashes:
            how = f"crashed ({crashes[process]})"
        else:
            how = "ended" if first else "ended, or is still running,"
        where = " and ".join(running.get(process, ()))
        yield f"\ndebugtrt: {who} {how} {f'in {where}' if where else 'outside any compile'}."
        if first and death == "SIGKILL":
            yield _KILLED
        yield from _stack(result.stacks.get(process, ""))


def _place(compile_: Compile | None) -> str:
    if compile_ and compile_.running:
        return str(compile_.running)
    if compile_ and compile_.stages:
        return f"the step after {compile_.stages[-1]}"
    return "a compile"


def _stack(dump: str) -> Iterator[str]:
    """The frames of the thread that got the signal, in a traceback's order."""
    threads = re.split(r"\n(?=\S)", dump)
    current = [text for text in threads if text.startswith(("Current thread", "Stack"))]
    frames = [
        line
        for line in "".join(current[-1:] or threads).splitlines()
        if line.startswith("  File ")
    ][::-1]
    if len(frames) > _FRAMES_SHOWN:
        half = _FRAMES_SHOWN // 2
        frames[half:-half] = [f"  ... {len(frames) - _FRAMES_SHOWN} more frames"]
    if frames:
        yield "Python stack (most recent call last):"
        yield from frames
