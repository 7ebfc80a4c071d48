"""The `debugtrt` command. Each subcommand is a thin shell over a library call."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .._version import __version__
from ..format.announce import tell
from . import doctor, fix, patch, queries, reduce, report, run
from .errors import is_broken_pipe, is_user_error

# Each has `add_commands(commands)`, and imports what is slow only when its command runs.
_MODULES = (run, queries, report, reduce, fix, patch, doctor)
_GROUPS = {
    "Start here": ("run", "report"),
    "It fails, or gives wrong numbers": ("why", "fix", "reduce"),
    "It is slow, or falls back to PyTorch": ("summary", "partitions", "kernels"),
    "It has changed, or must not change": ("compare", "check"),
    "What did a pass do?": ("stages", "show", "diff"),
    "Setting up": ("doctor", "patch"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    Without `argv`, act as the `debugtrt` executable, which dies of any signal that killed the
    program.
    """
    words = sys.argv[1:] if argv is None else list(argv)
    try:
        status = _dispatch(_parse(words))
    except SystemExit as refusal:
        if refusal.code and words[:1] == ["run"]:
            run.note_bad_arguments(words[1:])
        raise
    if status < 0 and argv is None:
        from ..launch.signals import die_of

        die_of(-status)
    if status >= 1 << 31 and argv is None:
        # A crash on Windows gives such a status, and sys.exit needs it signed.
        return status - (1 << 32)
    return 128 - status if status < 0 else status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="debugtrt",
        description="See what Torch-TensorRT does to a model.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action="version", version=f"debugtrt {__version__}"
    )
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, help="one of those below"
    )
    for module in _MODULES:
        module.add_commands(commands)
    parser.epilog = "\n\n".join(
        "\n".join(
            [title, *(f"  {n:<12}{commands.choices[n].description}" for n in names)]
        )
        for title, names in _GROUPS.items()
    )
    if argv[:1] in (["run"], ["fix"]):
        ours, theirs = run.split_off_program_arguments(
            commands.choices[argv[0]], argv[1:]
        )
        arguments = parser.parse_args([argv[0], *ours])
        arguments.target += theirs
        return arguments
    arguments, left_over = parser.parse_known_args(argv)
    if not left_over:
        return arguments
    if argv[0] not in commands.choices:
        return parser.parse_args(argv)  # this reports the leftovers
    # A flag came between two positional arguments.
    return commands.choices[argv[0]].parse_intermixed_args(argv[1:])


def _dispatch(arguments: argparse.Namespace) -> int:
    if arguments.command is not run.run and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.command(arguments) or 0
        if sys.stdout is not None:
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if is_broken_pipe(error):  # piped into `head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        if not is_user_error(error):
            raise
        tell(*f"debugtrt: {error}".split("\n"))
        return 2
