"""Options that several commands have."""

from __future__ import annotations

import argparse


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
