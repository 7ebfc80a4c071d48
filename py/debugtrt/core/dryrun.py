"""Print, save or log the partition report."""

from __future__ import annotations

import itertools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from . import log
from .partition_text import render
from .partitions import PartitionReport

if TYPE_CHECKING:
    from .protocols import CompilationSettings

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")


def is_wanted(settings: CompilationSettings) -> bool:
    return bool(settings.dryrun) or log.is_on(_LOGGER, logging.DEBUG)


def deliver(report: PartitionReport, settings: CompilationSettings) -> None:
    text = render(report)
    if not settings.dryrun:
        log.emit(_LOGGER, logging.DEBUG, f"\n{text}")
        return
    print(f"\n{text}")
    if isinstance(settings.dryrun, (str, os.PathLike)):
        try:
            print(f"Dry-run report saved to {_save(text, Path(settings.dryrun))}")
        except OSError as error:
            _LOGGER.warning("The dry-run report is printed, not saved: %s", error)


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
