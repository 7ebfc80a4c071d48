"""What to do to a program's compiles, as the parent hands it to each child process."""

from __future__ import annotations

import dataclasses
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..nogpu.mode import STAND_IN

RUN = "DEBUGTRT_RUN"
# startup/sitecustomize.py reads these two, and can't import their names from here.
PLAN = "_DEBUGTRT_PLAN"
NOTES = "_DEBUGTRT_NOTES"


def new_run_id() -> str:
    return os.environ.get(RUN) or secrets.token_hex(8)


@dataclass(frozen=True)
class LaunchPlan:
    """
    Attributes:
        folder: Where to record. Absolute, since the program may change directory. None
            if only the program's trials are recorded.
        settings: Compile options as (name, text), which win over the program's own.
        skipped_passes: The lowering passes to switch off.
        hooks: More hooks, each as "module:attribute". A class is called to make one.
        verify: The arguments of Verify, or None to do without it.
        dry_run: Whether to build no engines.
    """

    folder: str | None
    settings: Sequence[Sequence[str]] = ()
    skipped_passes: Sequence[str] = ()
    hooks: Sequence[str] = ()
    dry_run: bool = False
    verify: Mapping[str, Any] | None = None

    @staticmethod
    def parse(text: str) -> LaunchPlan:
        return LaunchPlan(**json.loads(text))

    def environment(self, notes: Path, run: str) -> dict[str, str]:
        """The environment in which every Python process follows this plan."""
        startup = str(Path(__file__).with_name("startup"))
        path = filter(None, (startup, os.environ.get("PYTHONPATH")))
        return {
            STAND_IN: "1",
            **os.environ,
            RUN: run,
            PLAN: json.dumps(dataclasses.asdict(self)),
            NOTES: str(notes),
            "PYTHONPATH": os.pathsep.join(path),
        }
