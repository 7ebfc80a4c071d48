"""Print, save or log the partition report."""

from __future__ import annotations

import itertools
import logging
import os
from pathlib import Path

from .partition_notes import PartitionNotes
from .partition_text import render
from .partitions import PartitionReport

LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")


def request_report(notes: PartitionNotes) -> None:
    """A dry run prints the report. Any other compile logs it at the level DEBUG."""
    if dryrun := notes.settings.dryrun:
        notes.request(lambda report: _print(report, dryrun))
    elif LOGGER.isEnabledFor(logging.DEBUG):
        notes.request(lambda report: LOGGER.debug("\n%s", render(report)))


def _print(report: PartitionReport, dryrun: object) -> None:
    text = render(report)
    print(f"\n{text}")
    if isinstance(dryrun, (str, os.PathLike)):
        try:
            print(f"Dry-run report saved to {_save(text, Path(dryrun))}")
        except OSError as error:
            LOGGER.warning("The dry-run report is printed, not saved: %s", error)


def _save(text: str, wanted: Path) -> Path:
    """Write to `wanted` or, where a file is in the way, to name.1.txt, name.2.txt ..."""
    wanted = wanted / "dryrun.txt" if wanted.is_dir() else wanted
    wanted.parent.mkdir(parents=True, exist_ok=True)
    numbered = (f"{wanted.stem}.{n}{wanted.suffix}" for n in itertools.count(1))
    for path in itertools.chain([wanted], map(wanted.with_name, numbered)):
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            continue
        break
    return path
