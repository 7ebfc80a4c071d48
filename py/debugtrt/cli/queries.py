"""The commands that answer from a recording. None of them imports torch."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from ..format.collector import without_gc
from ..query.reader import load
from ..render import terminal
from .errors import UsageError
from .options import (
    add_allow_unchecked,
    add_command,
    add_compile_option,
    add_profile_option,
    add_query,
    add_run_option,
    recording_of,
)
from .report import require_extra, write_page


def add_commands(commands: Any) -> None:
    def query(name: str, command: Any, summary: str) -> argparse.ArgumentParser:
        parser = add_query(commands, name, command, summary)
        add_compile_option(parser)
        return parser

    stage: Any = {"metavar": "STAGE", "help": "an index or a name"}
    query("stages", stages, "list the stages of each compile")
    query("show", show, "print the graph after a stage").add_argument("stage", **stage)
    parser = query("diff", diff, "print what a stage changed, or how two differ")
    parser.add_argument("stage", **stage)
    parser.add_argument("other", nargs="?", **stage)
    query("why", why, "say where a node, layer or error came from").add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="a node, layer, module, op, file.py:LINE or message; - reads it from "
        "standard input; leave it out to explain the failure",
    )
    query("partitions", partitions, "say what runs in TensorRT, what does not, and why")
    about = "list what TensorRT fused and, with a profile, what each line costs"
    add_profile_option(query("kernels", kernels, about))
    about = "show the newest run on one screen, and what to change first"
    add_query(commands, "summary", summary, about)
    _add_compare(commands)
    _add_check(commands)


def _add_compare(commands: Any) -> None:
    parser = add_command(
        commands, "compare", compare, "say what changed between two runs"
    )
    parser.add_argument("before", metavar="DIR", help="the earlier recording")
    parser.add_argument(
        "after",
        metavar="DIR",
        nargs="?",
        help="the later one; without it, two runs of the first",
    )
    add_run_option(
        parser,
        "; once for the earlier run, twice for both",
        action="append",
        default=[],
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="also write an HTML page of the two side by side",
    )
    parser.add_argument(
        "--no-source",
        action="store_true",
        help="leave code and folders out of that page",
    )


def _add_check(commands: Any) -> None:
    about = "exit with status 1 if the run failed, is unchecked, or got worse"
    parser = add_query(commands, "check", check, about)
    add_allow_unchecked(parser)
    parser.add_argument(
        "--baseline",
        metavar="DIR",
        help="fail on a fallback, graph break or engine that this recording lacks",
    )
    parser.add_argument(
        "--min-tensorrt",
        type=percent,
        metavar="PERCENT",
        help="fail if a smaller share of the ops runs in TensorRT",
    )
    parser.add_argument(
        "--max-engines", type=int, metavar="N", help="fail if there are more engines"
    )
    parser.add_argument(
        "--all-runs",
        action="store_true",
        help="take all the runs in each recording as one, and not the newest alone",
    )


def percent(text: str) -> float:
    return float(text.removesuffix("%"))


def stages(arguments: argparse.Namespace) -> None:
    terminal.show(recording_of(arguments).stages(arguments.compile), arguments.json)


def show(arguments: argparse.Namespace) -> None:
    found = recording_of(arguments).show(arguments.stage, arguments.compile)
    terminal.show(found, arguments.json)


def diff(arguments: argparse.Namespace) -> None:
    found = recording_of(arguments).diff(
        arguments.stage, arguments.other, arguments.compile
    )
    terminal.show(found, arguments.json)


def why(arguments: argparse.Namespace) -> None:
    recording = recording_of(arguments)
    name = sys.stdin.read() if arguments.name == "-" else arguments.name
    terminal.show(recording.why(name, arguments.compile), arguments.json)


def partitions(arguments: argparse.Namespace) -> None:
    terminal.show(recording_of(arguments).partitions(arguments.compile), arguments.json)


def kernels(arguments: argparse.Namespace) -> None:
    found = recording_of(arguments).kernels(arguments.profile, arguments.compile)
    terminal.show(found, arguments.json)


def summary(arguments: argparse.Namespace) -> None:
    terminal.show(recording_of(arguments).summary(), arguments.json)


# Keep the collector off between reading the two recordings and comparing them too.
@without_gc()
def compare(arguments: argparse.Namespace) -> None:
    if arguments.no_source and not arguments.output:
        raise UsageError("--no-source applies only to the HTML page. Add -o page.html.")
    if arguments.run[2:]:
        raise UsageError(
            "Give --run at most twice: the earlier run, and the later one."
        )
    sides, runs = [load(arguments.before)] * 2, arguments.run
    if arguments.after is not None:
        sides[1] = load(arguments.after)
    elif len(sides[0].runs) < 2:
        raise UsageError(f"{arguments.before} holds one run. Give a second recording.")
    else:
        runs = [*(runs or [-2]), -1][:2]
    for place, number in enumerate(runs):
        sides[place] = sides[place].run(number)
    before, after = sides
    found = before.compare(after)
    if arguments.output:
        require_extra()
        from ..render.html import render_comparison

        source = not arguments.no_source
        page = partial(render_comparison, before, after, source=source)
        write_page(Path(arguments.output), page, source=source)
    terminal.show(found, arguments.json)


def check(arguments: argparse.Namespace) -> int:
    result = recording_of(arguments).check(
        baseline=arguments.baseline,
        min_tensorrt=arguments.min_tensorrt,
        max_engines=arguments.max_engines,
        all_runs=arguments.all_runs,
        allow_unchecked=arguments.allow_unchecked,
    )
    terminal.show(result, arguments.json)
    return int(not result.passed)
