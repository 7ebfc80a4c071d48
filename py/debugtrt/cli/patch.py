"""`patch`: make the fork, as a wheel or as a branch."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from ..launch.shell import command
from .errors import UsageError
from .options import add_command


def add_commands(commands: Any) -> None:
    summary = "build the patch into a Torch-TensorRT wheel or git checkout"
    parser = add_command(commands, "patch", patch, summary)
    parser.add_argument(
        "target", type=Path, metavar="TARGET", help="a wheel or a checkout"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where to write the wheel (default: here) or the pull requests' descriptions "
        "(default: the checkout's .git)",
    )
    parser.add_argument(
        "--branch", default="graph-hooks", help="the new branch (default: %(default)s)"
    )
    parser.add_argument(
        "--diff", action="store_true", help="print the patch; change nothing"
    )


def patch(arguments: argparse.Namespace) -> None:
    try:
        from ..patch import checkout, wheel
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Making the fork needs {error.name}. Install debugtrt with the extra [fork]."
        ) from None

    target: Path = arguments.target
    if not target.exists():
        raise UsageError(f"{target} does not exist. Give a wheel or a git checkout.")
    if arguments.diff:
        print((checkout if target.is_dir() else wheel).diff(target), end="")
    elif target.is_dir():
        descriptions = checkout.patch(target, arguments.branch, arguments.output)
        switch = command("git", "-C", str(target), "switch", arguments.branch)
        print(f"Made the branch {arguments.branch}; your files are as they were.")
        print("The pull requests' descriptions are in:", *descriptions, sep="\n  ")
        print(f"Next: {switch}")
    else:
        written = wheel.patch(target, arguments.output or Path())
        print(f"Wrote {written}\nNext: {command('pip', 'install', str(written))}")
    _say_what_is_missing(target)


def _say_what_is_missing(target: Path) -> None:
    from ..patch import checkout, wheel
    from ..patch.rewrite import rewrite

    if target.is_dir():
        left_out = rewrite(checkout.Checkout(target, must_be_clean=False)).left_out()
    else:
        with wheel.opened(target) as package:
            left_out = rewrite(package).left_out()
    for fit in left_out:
        print(f"Left out of {fit.place}: {fit.edit}: {fit.problem}.", file=sys.stderr)
