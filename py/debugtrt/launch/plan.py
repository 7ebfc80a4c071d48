"""What to do to a program's compiles, as the parent hands it to each child process."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

RUN = "DEBUGTRT_RUN"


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
