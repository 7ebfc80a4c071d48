"""`summary`, `compare` and `check`. None of them imports torch."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ..format.collector import without_gc
from ..query.overview.compare_text import comparison_lines
from ..query.overview.summary import summary_lines
from ..query.reader import load
from .errors import UsageError
from .report import require_extra, write_page
from .terminal import print_json, say, say_answer


def add_commands(commands: Any) -> None:
    def query(name: str, command: Any, about: str, **folders: str) -> Any:
        parser = commands.add_parser(name, help=about, description=about)
        for key, meaning in folders.items():
            parser.add_argument(key, metavar="DIR", help=meaning)
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.set_defaults(command=command)
        return parser

    about = "show the newest run on one screen, and what to change first"
    query("summary", summary, about, directory="a recording")

    about = "say what changed between two recordings"
    parser = query(
        "compare", compare, about, before="the earlier one", after="the later one"
    )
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

    about = "exit with status 1 if a compile failed, has a fault, or got worse"
    parser = query("check", check, about, directory="a recording")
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


def _show(lines: Iterable[tuple[str, str | None]]) -> None:
    for text, style in lines:
        say(text, style)


def summary(arguments: argparse.Namespace) -> None:
    found = load(arguments.directory).summary()
    return print_json(found) if arguments.json else _show(summary_lines(found))


@without_gc()  # nor between reading the two and comparing them
def compare(arguments: argparse.Namespace) -> None:
    if arguments.no_source and not arguments.output:
        raise UsageError("--no-source is for the page. Add -o page.html.")
    before, after = load(arguments.before), load(arguments.after)
    found = before.compare(after)
    if arguments.output:
        require_extra()
        from ..render.document import render_comparison

        source = not arguments.no_source
        page = partial(render_comparison, before, after, source=source)
        write_page(Path(arguments.output), page, source=source)
    return print_json(found) if arguments.json else _show(comparison_lines(found))


def check(arguments: argparse.Namespace) -> int:
    result = load(arguments.directory).check(
        baseline=arguments.baseline,
        min_tensorrt=arguments.min_tensorrt,
        max_engines=arguments.max_engines,
        all_runs=arguments.all_runs,
    )
    if arguments.json:
        print_json(result.to_dict())
    else:
        say_answer(result.text, "green" if result else "red")
    return int(not result)
