"""`run`: record every compile of an unmodified program."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import shlex
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from .._attach import when_imported
from ..nogpu.mode import STAND_IN
from ..query.failure import explain_failure
from ..query.model import Compile, RecordingError
from ..query.reader import read_compile
from . import report
from .errors import UsageError
from .options import add_set_option
from .terminal import tell


def add_commands(commands: Any) -> None:
    summary = "run a script, a module or a .pt2 file, and record every compile"
    parser = commands.add_parser("run", help=summary, description=summary)
    parser.add_argument(
        "-o",
        "--output",
        default="debugtrt-recording",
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
        help="check after each stage that the graph still computes the same",
    )
    parser.add_argument(
        "--open", action="store_true", help="write the HTML report and open it"
    )
    parser.add_argument(
        "--check-converters",
        action="store_true",
        help="build no engines; run the converters and list every node that would fail",
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m"
    )
    parser.add_argument(
        "target",
        nargs=argparse.REMAINDER,
        metavar="TARGET ...",
        help="script.py and its arguments, or model.pt2",
    )
    parser.set_defaults(command=run, parser=parser)


def run(arguments: argparse.Namespace) -> int:
    from ..record.journal import writable_folder
    from .instrument import Instruments, Refusal

    _check_target(arguments)
    if arguments.open:
        report.require_extra()
    # The program may change directory.
    arguments.folder = writable_folder(arguments.output)
    os.environ.setdefault(STAND_IN, "1")
    instruments = Instruments(arguments)
    process = os.getpid()
    try:
        when_imported(instruments.install)
        status = _run_target(arguments)
    except Refusal as refusal:
        raise UsageError(str(refusal)) from None
    if os.getpid() == process:  # not in a child that the program forked
        sys.stdout.flush()
        compiles = _summarize(instruments.files, arguments.output)
        if arguments.open and compiles:
            report.open_report(arguments.folder)
        if any(
            f.get("kind") == "converter_failure" for c in compiles for f in c.findings
        ):
            status = status or 1
    return status


def _check_target(arguments: argparse.Namespace) -> None:
    from ..program import check_program

    if arguments.module:
        arguments.module += arguments.target  # what followed a "--"
        sys.path.insert(0, os.getcwd())
        if importlib.util.find_spec(arguments.module[0].partition(".")[0]) is None:
            raise UsageError(f"There is no module named {arguments.module[0]!r}.")
        return
    if arguments.target[:1] == ["--"]:
        del arguments.target[0]
    if not arguments.target:
        raise UsageError("Say what to run: script.py, -m module or model.pt2.")
    path = Path(arguments.target[0])
    if path.suffix == ".pt2":
        check_program(path)
        # A program has no arguments of its own, so what follows it is ours.
        if arguments.parser.parse_args(arguments.target[1:], arguments).target:
            raise UsageError(
                f"Give one .pt2 file, and got {arguments.target[0]!r} too."
            )
        arguments.target = [str(path)]
    elif not path.exists():
        raise UsageError(f"{path} does not exist. Check the path.")
    elif path.is_file() and path.suffix != ".pyz" and b"\0" in _start_of(path):
        raise UsageError(
            f"{path} is no Python script or .pt2 file. See torch.export.save."
        )


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _run_target(arguments: argparse.Namespace) -> int:
    """Run it as Python would, and return the status that Python would exit with."""
    from ..program import compile_program, load_program

    sys.argv = list(arguments.module or arguments.target)
    program = None
    if not arguments.module and sys.argv[0].endswith(".pt2"):
        program = load_program(Path(sys.argv[0]))
    try:
        if program is not None:
            compile_program(program)
        elif arguments.module:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        if program is None:
            _print_as_python_would(error)
        else:  # no frame of it is the user's, and the summary explains it
            print(traceback.format_exception_only(error)[0], end="", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    finally:
        _wait_for_threads()
    return 0


def _wait_for_threads() -> None:
    for thread in threading.enumerate():
        work = getattr(thread, "_target", None) or type(thread)
        # An executor's idle workers end only when the interpreter does.
        pooled = str(getattr(work, "__module__", "")).startswith("concurrent.futures")
        if not (pooled or thread.daemon or thread is threading.current_thread()):
            thread.join()


def _print_as_python_would(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def _summarize(files: list[Path], output: str) -> list[Compile]:
    compiles = []
    for file in files:
        try:
            compiles.append(read_compile(file))
        except RecordingError as error:
            tell(f"debugtrt: {error}")
    if not compiles:
        tell(
            "debugtrt: nothing was recorded: no Torch-TensorRT compile ran in this process."
        )
        return compiles

    troubled = [c for c in compiles if c.status != "compiled"]
    reports = [c.report for c in compiles if c.report and c.status == "compiled"]
    left = sum(len(r.fallbacks) for r in reports)
    outcome = (
        f"{sum(r.engines for r in reports)} engine(s), {left} op(s) left to PyTorch"
    )
    outcome = f"{len(troubled)} failed" if troubled else outcome
    tell(f"\ndebugtrt: recorded {len(compiles)} compile(s) in {output}: {outcome}.")
    for compile_ in compiles:
        for finding in compile_.findings:
            tell(f"  {finding.get('message', finding)}")
    if troubled:
        tell(explain_failure(troubled[-1]).text)
    command = "why" if troubled else "partitions" if left else "stages"
    tell(f"Next: debugtrt {command} {shlex.quote(output)}")
    return compiles
