"""Explain a compile whose recording stops short."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .document import Answer, Rows
from .model import Compile

REDUCE = (
    "save the model with torch.export.save; `debugtrt reduce model.pt2 -o DIR` then finds "
    "the ops that cause it"
)
_NO_STACK = (
    "No cause is known. Check that memory did not run out; `debugtrt fix` looks for options "
    "with which the compile ends."
)
_FRAME = re.compile(r'File "(?:.*[/\\])?(.*)", line (\d+) in (.*)')
_FRAMES_SHOWN = 12


def explain_unfinished(compile_: Compile) -> Answer:
    stage = compile_.running or (compile_.stages[-1] if compile_.stages else None)
    when = "in" if compile_.running else "after"
    place = f"{when} {stage}" if stage else "before its first stage"
    data: dict[str, Any] = {
        "compile": compile_.number,
        "stage": stage and stage.heading(),
    }
    death = compile_.death
    if death is None:
        headline = (
            f"The recording ends {place}: the process crashed or was killed there, its disk "
            "filled, or it is still running."
        )
        step = "Run the program under `debugtrt run`, which records how a process dies."
        return Answer("unfinished", headline, [("next", step)], data)
    frames = _frames(death.stack)
    running = _what_ran(frames)
    rows: Rows = [("running", running), *stack_rows(death.stack)]
    rows.append(("next", REDUCE if frames else _NO_STACK))
    data["death"] = {**vars(death), "running": running}
    return Answer("unfinished", f"The process {death.how} {place}.", rows, data)


def stack_rows(stack: Sequence[str]) -> Rows:
    frames = _frames(stack)[-_FRAMES_SHOWN:]
    return [("stack", f"{file}:{line} in {name}") for file, line, name in frames]


def _frames(stack: Sequence[str]) -> list[tuple[str, ...]]:
    return [found.groups() for found in map(_FRAME.search, stack) if found]


def _what_ran(frames: Sequence[tuple[str, ...]]) -> str | None:
    """Which converter was running, or the builder, judged by upstream's interpreter frames."""
    inside = [at for at, frame in enumerate(frames) if frame[0] == "_TRTInterpreter.py"]
    if not inside:
        return None
    function, later = frames[inside[-1]][2], frames[inside[-1] + 1 :]
    if function == "call_function" and later:
        # Skip upstream's wrappers around converters, which are in converter_utils.py.
        file, line, name = next(
            (f for f in later if f[0] != "converter_utils.py"), later[0]
        )
        return f"the converter {name}, at {file}:{line}"
    if any(frame[2] == "_construct_trt_network_def" for frame in frames):
        return "the conversion, between two converters"
    if function == "run":
        return "TensorRT's builder; all the converters had finished"
    return None
