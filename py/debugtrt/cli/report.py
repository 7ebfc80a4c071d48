"""`report`: write a recording as one HTML file."""

from __future__ import annotations

import argparse
import itertools
import os
from pathlib import Path
from typing import Any

from ..query.reader import load
from .errors import UsageError
from .terminal import tell


def add_commands(commands: Any) -> None:
    summary = "write a recording as one HTML file that opens offline"
    parser = commands.add_parser("report", help=summary, description=summary)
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
        help="leave out source lines and tracebacks; file.py:LINE stays",
    )
    parser.set_defaults(command=report)


def require_extra() -> None:
    from ..viewer import layout

    if not layout.available():
        raise UsageError(layout.MISSING)


def report(arguments: argparse.Namespace) -> None:
    require_extra()
    output = Path(arguments.output)
    _write(Path(arguments.directory), output, source=not arguments.no_source)


def open_report(folder: Path) -> None:
    """Write the report into the recording's folder, and show it in a browser."""
    import webbrowser

    others = (folder / f"report-{number}.html" for number in itertools.count(1))
    file = next(filter(_is_free, itertools.chain([folder / "report.html"], others)))
    _write(folder, file, source=True)
    if not webbrowser.open(file.resolve().as_uri()):
        tell("Found no browser. Copy the file to a machine that has one.")


def _is_free(file: Path) -> bool:
    """Whether writing to `file` loses nothing but an earlier report."""
    from ..viewer.document import SIGNATURE

    if not file.is_file():
        return not file.exists()
    with file.open(encoding="utf-8", errors="replace") as stream:
        return stream.read(len(SIGNATURE)) in ("", SIGNATURE)


def _write(folder: Path, file: Path, *, source: bool) -> None:
    from ..viewer.document import render

    if file.is_dir():
        raise UsageError(f"{file} is a folder. Give a file: -o {file / 'report.html'}")
    if not _is_free(file):
        raise UsageError(
            f"{file} exists and is no debugtrt report. Remove it, or give another -o."
        )
    page = render(load(folder), source=source).encode()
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
        "It holds lines of your source code; `report --no-source` leaves them out."
        if source
        else "It holds no source lines, but does name your files, modules and ops."
    )
    tell(f"Wrote {file} ({len(page) / 1e6:.1f} MB). {holds}")
