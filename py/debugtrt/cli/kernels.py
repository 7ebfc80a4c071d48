"""`kernels`: what TensorRT fused, and what each line costs."""

from __future__ import annotations

import argparse
from typing import Any

from ..query.kernel_text import render_kernels
from ..query.reader import load
from .options import add_profile_option
from .terminal import print_json, say_lines


def add_commands(commands: Any) -> None:
    summary = "list what TensorRT fused and, with a profile, what each line costs"
    parser = commands.add_parser("kernels", help=summary, description=summary)
    parser.add_argument("directory", metavar="DIR", help="a recording")
    add_profile_option(parser)
    parser.add_argument(
        "--compile",
        type=int,
        metavar="N",
        help="a compile's number (default: all of the newest run)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(command=kernels)


def kernels(arguments: argparse.Namespace) -> None:
    report = load(arguments.directory).kernels(arguments.profile, arguments.compile)
    if arguments.json:
        print_json(report)
    else:
        say_lines(render_kernels(report))
