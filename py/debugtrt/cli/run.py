"""`run`: record every compile of an unmodified program."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

from ..format.announce import tell
from ..query.verdict import PASSED, UNCHECKED, verdict_of
from . import report
from .errors import UsageError
from .options import add_allow_unchecked, add_command, add_set_option

_FOLDER = "debugtrt-recording"
# The hook that each flag adds, by name: only the program's processes import it.
_HOOKS = {
    "precision": "debugtrt.checks.precision.hook:CheckProgram",
    "check_converters": "debugtrt.checks.converters:check_converters",
}


def add_commands(commands: Any) -> None:
    summary = "run a script, a module or a .pt2 file, and record every compile"
    parser = add_command(commands, "run", run, summary)
    parser.add_argument(
        "-o",
        "--output",
        default=_FOLDER,
        metavar="DIR",
        help="where to record (default: %(default)s); earlier recordings there are kept",
    )
    add_set_option(parser)
    parser.add_argument(
        "--skip-pass",
        action="append",
        default=[],
        metavar="NAME",
        help="switch a lowering pass off; repeatable",
    )
    parser.add_argument(
        "--verify",
        action="store_true",
        help="check the numbers after each stage, and in each call of the compiled model",
    )
    parser.add_argument(
        "--calls",
        type=int,
        metavar="N",
        help="with --verify, check only the first N calls of each model",
    )
    parser.add_argument(
        "--save-call",
        type=Path,
        metavar="FILE.pt2",
        help="with --verify, save the model with its first wrong call as the example",
    )
    parser.add_argument(
        "--precision",
        action="store_true",
        help="find where float16, bfloat16 or quantization ruins the result, or would",
    )
    parser.add_argument(
        "--open", action="store_true", help="write the HTML report and open it"
    )
    parser.add_argument(
        "--check-converters",
        action="store_true",
        help="build no engines; run the converters and list every node that would fail",
    )
    add_allow_unchecked(parser)
    add_target(parser)


def add_target(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that say what to run. `target_command` reads them."""
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m"
    )
    parser.add_argument(
        "target",
        nargs=argparse.REMAINDER,
        metavar="TARGET ...",
        help="script.py and its arguments, or model.pt2",
    )


def split_off_program_arguments(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[list[str], list[str]]:
    """The words up to the script or module, and those after it.

    argparse must not see the latter: it would refuse `--s` as short for two of our flags.
    """
    for end, word in enumerate(words, 1):
        if word == "-" or not word.startswith("-") or re.match("-m.", word):
            found, _ = parser.parse_known_args(words[:end])
            if found.target or found.module:
                return words[:end], words[end:]
    return words, []


def run(arguments: argparse.Namespace) -> int:
    """The program's status (negative for a signal) if it is not 0, or else the verdict's."""
    from ..launch.options import check_options
    from ..launch.plan import LaunchPlan
    from ..launch.run import record_refusal, run_program
    from ..launch.summary import summary
    from ..record.journal import writable_folder

    try:
        command = target_command(arguments)
        if arguments.open:
            report.require_extra()
        check_options(arguments.settings)
        verify = _verify_arguments(arguments)
    except Exception as error:
        record_refusal(Path(arguments.output), str(error))
        raise
    folder = writable_folder(arguments.output)
    plan = LaunchPlan(
        folder=str(folder),
        settings=arguments.settings,
        skipped_passes=arguments.skip_pass,
        hooks=[hook for flag, hook in _HOOKS.items() if getattr(arguments, flag)],
        dry_run=arguments.check_converters,
        verify=verify,
    )
    result = run_program(command, plan)
    verdict = verdict_of(result.run)
    tell(*summary(result, verdict, arguments.output, arguments.settings))
    if arguments.open and result.recorded:
        report.open_report(folder)
    has_checks = plan.hooks or arguments.verify
    if verdict.state == UNCHECKED and (arguments.allow_unchecked or not has_checks):
        return result.status  # no check was asked for, or none is required
    return result.status or int(verdict.state != PASSED)


def _verify_arguments(arguments: argparse.Namespace) -> dict[str, Any] | None:
    calls, file = arguments.calls, arguments.save_call
    if not arguments.verify:
        if calls is not None or file is not None:
            raise UsageError("--calls and --save-call need --verify. Add it.")
        return None
    if calls is not None and calls < 0:
        raise UsageError(f"--calls is {calls}. Give 0 or more.")
    if file is not None and (file.exists() or not file.absolute().parent.is_dir()):
        why = "exists" if file.exists() else "is in a folder that does not exist"
        raise UsageError(f"{file} {why}. Give --save-call another name.")
    return {
        "calls": True if calls is None else calls,
        "save_call": file and str(file.absolute()),
    }


def note_bad_arguments(words: list[str]) -> None:
    """Record that argparse refused `words`, in the folder that their -o names."""
    from ..launch.run import record_refusal

    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-o", "--output", nargs="?", action="append")
    folder, *_ = parser.parse_known_args(words)[0].output or [None]
    record_refusal(Path(folder or _FOLDER), "Its arguments were wrong.")


def target_command(arguments: argparse.Namespace) -> list[str]:
    from ..launch.target import file_command, module_command

    if arguments.module:  # `target` has what followed a "--"
        name, *rest = arguments.module + arguments.target
        return module_command(name, rest)
    target = (
        arguments.target[1:] if arguments.target[:1] == ["--"] else arguments.target
    )
    if not target:
        raise UsageError("Say what to run: script.py, -m module or model.pt2.")
    name, *rest = target
    # A .pt2 file has no arguments of its own, so what follows it is ours.
    if name.endswith(".pt2") and arguments.parser.parse_args(rest, arguments).target:
        raise UsageError(f"Give one .pt2 file, and leave out {arguments.target[0]!r}.")
    return file_command(name, rest)
