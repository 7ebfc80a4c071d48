"""`report`: write a recording as one HTML file."""

from __future__ import annotations

import argparse
import functools
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..format.announce import tell
from ..query.reader import load
from ..query.recording import ALL, Recording
from ..query.verdict import about_older_runs, verdict_of
from .errors import UsageError
from .options import add_command, add_compile_option, add_profile_option, add_run_option


def add_commands(commands: Any) -> None:
    summary = "write a recording as one HTML file that opens offline"
    parser = add_command(commands, "report", report, summary)
    parser.add_argument("directory", metavar="DIR", help="a recording")
    parser.add_argument(
        "-o",
        "--output",
        default="report.html",
        metavar="FILE",
        help="where to write (default: %(default)s); only an earlier report is replaced",
    )
    parser.add_argument(
        "--no-source",
        action="store_true",
        help="leave out code, folders, your messages and values; file.py:LINE stays",
    )
    part = parser.add_mutually_exclusive_group()
    add_run_option(part, " (default: the newest)")
    add_compile_option(part)
    add_profile_option(parser)


def require_extra() -> None:
    from ..render import layout

    if not layout.available():
        raise UsageError(layout.MISSING)


def report(arguments: argparse.Namespace) -> None:
    require_extra()
    recording = load(arguments.directory)
    if arguments.compile is not None:
        recording = recording.only_compile(arguments.compile)
    elif arguments.run is None:
        recording = _newest_run(recording)
    elif arguments.run != ALL:
        recording = recording.run(arguments.run)
    output = Path(arguments.output)
    _write(recording, output, source=not arguments.no_source, profile=arguments.profile)


def _newest_run(recording: Recording) -> Recording:
    """Only the newest run, since the user seldom means to share the folder's earlier attempts."""
    if older := about_older_runs(recording.runs):
        tell(f"{older} `report --run all` includes the older runs.")
    return recording.run(-1)


def open_report(folder: Path) -> None:
    """Write the report into the recording's folder, and show it in a browser."""
    import webbrowser

    others = (folder / f"report-{number}.html" for number in itertools.count(1))
    file = next(filter(_is_free, itertools.chain([folder / "report.html"], others)))
    _write(_newest_run(load(folder)), file, source=True)
    if not webbrowser.open(file.resolve().as_uri()):
        tell("Found no browser. Copy the file to a machine that has one.")


def _is_free(file: Path) -> bool:
    """Whether writing to `file` loses nothing but an earlier report."""
    from ..render.html import SIGNATURE

    if not file.is_file():
        return not file.exists()
    with file.open(encoding="utf-8", errors="replace") as stream:
        return stream.read(len(SIGNATURE)) in ("", SIGNATURE)


def _write(
    recording: Recording, file: Path, *, source: bool, profile: list[str] | None = None
) -> None:
    from ..render.html import render

    if not recording.compiles:
        raise UsageError(
            f"This run has no graph to show. {verdict_of(recording.runs[-1])}"
        )
    make_page = functools.partial(render, recording, source=source, profile=profile)
    write_page(file, make_page, source=source)


def write_page(file: Path, make_page: Callable[[], str], *, source: bool) -> None:
    """`make_page` is slow, so it is called only once `file` is known to be free."""
    if file.is_dir():
        raise UsageError(f"{file} is a folder. Give a file: -o {file / 'report.html'}")
    if not _is_free(file):
        raise UsageError(
            f"{file} exists and is no debugtrt report. Remove it, or give another -o."
        )
    page = make_page().encode()
    target = file.resolve()
    # Written aside and then moved, so that a full disk leaves an earlier report whole.
    draft = target.with_name(f".debugtrt-{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(page)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"Can't write {file}: {error.strerror}. Give another path to `report -o`."
        ) from None
    holds = (
        "It holds lines of your source code; --no-source leaves them out."
        if source
        else "It holds none of your code, folders, messages or values. It does hold the names "
        "of your files, classes, modules, inputs and ops; shapes, axes and the lengths of "
        "strings; numeric settings; versions; and the compiler's own words for each error."
    )
    tell(f"Wrote {file} ({len(page) / 1e6:.1f} MB). {holds}")
