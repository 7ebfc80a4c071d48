"""What several commands have in common."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from ..query.reader import load
from ..query.recording import ALL, Recording


def add_command(
    commands: Any, name: str, command: Callable[..., int | None], summary: str
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, description=summary)
    parser.set_defaults(command=command, parser=parser)
    return parser


def add_query(
    commands: Any, name: str, command: Callable[..., int | None], summary: str
) -> argparse.ArgumentParser:
    """A command that answers for one recording, which `recording_of` opens."""
    parser = add_command(commands, name, command, summary)
    parser.add_argument("directory", metavar="DIR", help="a recording")
    add_run_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def add_run_option(parser: Any, more: str = "", **settings: Any) -> None:
    text = f"a run's number, from 0 for the oldest or -1 for the newest, or `all`{more}"
    parser.add_argument("--run", type=_run, metavar="N", help=text, **settings)


def add_compile_option(parser: Any) -> None:
    parser.add_argument("--compile", type=int, metavar="N", help="a compile's number")


def add_allow_unchecked(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-unchecked",
        action="store_true",
        help="pass even if Verify could check nothing, or none of a network",
    )


def recording_of(arguments: argparse.Namespace) -> Recording:
    recording = load(arguments.directory)
    return recording if arguments.run is None else recording.run(arguments.run)


def _run(text: str) -> int | str:
    try:
        return text if text == ALL else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a number nor `all`"
        ) from None


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """`launch.options` reads the pairs that this collects in `settings`."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_pair,
        dest="settings",
        metavar="NAME=VALUE",
        help="a compile option, such as min_block_size=1; repeatable",
    )


def add_profile_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        action="append",
        metavar="FILE",
        help="times from enable_profiling (or its folder), trtexec --exportProfile or "
        "debugtrt.profile; repeatable, also for trtexec's --exportLayerInfo",
    )


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    name = name.strip().replace("-", "_")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
