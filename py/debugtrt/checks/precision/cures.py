"""Try remedies for a graph that low precision ruins, and measure what each leaves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...graphs.hook_api import Settings, origin
from .drift import RUINED, Drift
from .shadow import Recast, is_inside
from .spread import Spread, Subject

# What keeping modules in float32 aims for: well clear of the alarm.
_MENDED = 0.04
_MOST_ROUNDS = 40


@dataclass(frozen=True)
class Cure:
    text: str
    left: Drift  # the error that remains
    options: dict[str, Any] | None = None  # if compile options are all that it takes
    modules: tuple[str, ...] = ()  # to keep in float32

    @property
    def works(self) -> bool:
        return self.left.share <= RUINED


def cures(subject: Subject, ruined: Recast, settings: Settings) -> Iterator[Cure]:
    """`ruined` describes the run that went wrong."""
    autocast = ruined.casts_belong_to_users
    if ruined.dtype is torch.float16:
        left = subject.spread(replace(ruined, dtype=torch.bfloat16)).worst
        options = (
            {"autocast_low_precision_type": "torch.bfloat16"} if autocast else None
        )
        yield Cure("bfloat16 in place of float16", left, options)
    modules, spread = _fewest_modules(subject, ruined)
    if modules:
        # Upstream matches each pattern against the start of a module's path.
        patterns = [rf"{re.escape(module)}(\.|$)" for module in modules]
        excluded = sorted(
            {*getattr(settings, "autocast_excluded_nodes", ()), *patterns}
        )
        yield Cure(
            f"float32 in {', '.join(modules)}",
            spread.worst,
            {"autocast_excluded_nodes": excluded} if autocast else None,
            modules,
        )


def _fewest_modules(subject: Subject, ruined: Recast) -> tuple[tuple[str, ...], Spread]:
    """Add the module of each onset in turn, then drop each that is not needed."""

    def keeping(modules: tuple[str, ...]) -> Spread:
        return subject.spread(replace(ruined, kept=modules), _MENDED)

    kept: tuple[str, ...] = ()
    spread = keeping(kept)
    for _ in range(_MOST_ROUNDS):
        module = spread.onset and origin.module_path(spread.onset.node)
        # An error that begins inside a kept module was rounded into its inputs.
        while module and any(is_inside(module, path) for path in kept):
            module = module.rpartition(".")[0]
        if not module:  # none, or the model itself, which would leave no low precision
            break
        kept = (*(path for path in kept if not is_inside(path, module)), module)
        spread = keeping(kept)
    for module in kept[:-1] if not spread.is_ruined else ():
        fewer = tuple(path for path in kept if path != module)
        if not (without := keeping(fewer)).is_ruined:
            kept, spread = fewer, without
    return kept, spread
