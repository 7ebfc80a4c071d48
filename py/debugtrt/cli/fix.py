"""`fix`: search for compile options that work, and prove them."""

from __future__ import annotations

import argparse
import signal
import time
from typing import Any

from ..format.announce import tell
from ..query.document import DictDocument, plain
from ..query.verdict import FAILED
from ..render.terminal import show
from .options import add_command, add_set_option
from .reduce import _seconds
from .run import add_target, target_command


def add_commands(commands: Any) -> None:
    summary = "find compile options that work, or that give fewer engines"
    parser = add_command(commands, "fix", run, summary)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    add_set_option(parser)
    limits = (
        ("--budget", 1800, "stop after this long, and keep the best so far"),
        ("--hang-after", 600, "count a stage that takes longer as a hang"),
    )
    for flag, default, text in limits:
        text += " (default: %(default)s)"
        parser.add_argument(
            flag, type=_seconds, default=default, metavar="SECONDS", help=text
        )
    add_target(parser)


def run(arguments: argparse.Namespace) -> int:
    from ..launch.fix.answer import as_data, as_text
    from ..launch.fix.job import FixJob, fix
    from ..launch.options import check_options
    from ..launch.shell import command

    started = time.monotonic()
    words = [
        *(["-m", *arguments.module] if arguments.module else []),
        *arguments.target,
    ]
    program = target_command(arguments)
    is_saved = words[0].endswith(".pt2")
    check_options(arguments.settings)
    job = FixJob(
        program, arguments.settings, arguments.budget, arguments.hang_after, is_saved
    )
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = fix(
            job, lambda line: tell(f"[{time.monotonic() - started:4.0f} s] {line}")
        )
    finally:
        signal.signal(signal.SIGTERM, previous)

    data = as_data(result)
    settings = [w for pair in arguments.settings for w in ("--set", "=".join(pair))]
    target = command(*settings, *(words[:1] if is_saved else words))
    show(
        DictDocument(data, lambda _: plain(as_text(data, target, is_saved))),
        arguments.json,
    )
    if result.stopped == "interrupted":
        return 130
    return int(
        data["options"] is None or (not data["options"] and data["verdict"] == FAILED)
    )
