"""`reduce`: shrink a failing model to a script of a few ops."""

from __future__ import annotations

import argparse
import math
import os
import signal
import time
from pathlib import Path
from typing import Any

from ..format.announce import tell
from ..render.terminal import say
from .errors import UsageError
from .options import add_command, add_set_option


def add_commands(commands: Any) -> None:
    summary = "shrink a model that fails to compile or to verify to a short script"
    parser = add_command(commands, "reduce", run, summary)
    parser.add_argument("program", type=Path, metavar="MODEL.pt2")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="debugtrt-repro",
        metavar="DIR",
        help="where to write repro.py and report.md (default: %(default)s)",
    )
    add_set_option(parser)
    parser.add_argument(
        "--budget",
        type=_seconds,
        default=1800,
        metavar="SECONDS",
        help="stop after this long, and keep the best so far (default: %(default)s)",
    )
    parser.add_argument(
        "--hang-after",
        type=_seconds,
        default=300,
        metavar="SECONDS",
        help="count a stage that takes longer as a hang (default: %(default)s)",
    )
    parser.add_argument(
        "--import",
        type=Path,
        action="append",
        default=[],
        dest="imports",
        metavar="FILE.py",
        help="run this first, to register your own ops, converters or passes; repeatable",
    )
    parser.add_argument(
        "--resume", action="store_true", help="go on from the best result in DIR"
    )


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return seconds


def run(arguments: argparse.Namespace) -> int:
    from ..launch.options import read_options
    from ..launch.program import check_program
    from ..launch.reduce import output
    from ..launch.reduce.outcome import is_wrong_result, step_of
    from ..launch.shell import command

    started = time.monotonic()
    check_program(arguments.program)
    for path in arguments.imports:
        if not path.is_file():
            raise UsageError(f"{path} is not a file. Check the path.")
    output.check_folder(arguments.output, arguments.resume)
    options = read_options(arguments.settings)

    from ..nogpu import mode

    # This process loads the model and writes the scripts, so it needs the workers' devices.
    os.environ.setdefault(mode.STAND_IN, "1")
    mode.start_software_gpu(may_ask_the_driver=True)

    from ..launch.reduce.reduction import Job, reduce

    def progress(line: str) -> None:
        elapsed = time.monotonic() - started
        tell(f"[{elapsed:4.0f} s] {line}")

    imports = [str(path.resolve()) for path in arguments.imports]
    job = Job(
        arguments.program,
        arguments.output,
        options,
        imports,
        arguments.budget,
        arguments.hang_after,
        arguments.resume,
    )
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = reduce(job, progress)
    except KeyboardInterrupt:
        progress("Interrupted before any script was seen to fail. Nothing was written.")
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)

    early = (
        f" Stopped early: {result.stopped}; continue with --resume."
        if result.stopped
        else ""
    )
    say(
        f"Reduced {result.original_ops} ops to {result.ops} in {result.trials} compiles.{early}",
        "bold",
    )
    say(f"It fails in {step_of(result.failure)}: {result.failure}")
    is_private = result.script.tensors or result.script.own
    say(output.about_data(result.script), "yellow" if is_private else None)
    # With no GPU, only Verify can see that the numbers are wrong.
    checks = ["--verify"] if is_wrong_result(result.failure) else []
    runner = ["debugtrt", "run", *checks] if mode.active else ["python"]
    say(f"Run it:     {command(*runner, arguments.output / output.SCRIPT)}")
    say(f"Report it:  {arguments.output / output.REPORT}")
    return 130 if result.stopped == "interrupted" else 0
