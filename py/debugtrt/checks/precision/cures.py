"""Try remedies for a graph that low precision ruins, and measure what each leaves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...graphs.hook_api import Settings, origin
from .drift import RUINED, Drift
from .shadow import Recast, with_parents
from .spread import Onset, Spread, Subject

# The error to aim for when modules are kept in float32. It is well below RUINED.
_MENDED = 0.04
_ONE_BY_ONE = 6
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Cure:
    text: str
    left: Drift  # the error that remains
    options: dict[str, Any] | None = None  # set if options alone apply the cure
    modules: tuple[str, ...] = ()  # to keep in float32

    @property
    def works(self) -> bool:
        return self.left.share <= RUINED


def cures(subject: Subject, ruined: Recast, settings: Settings) -> Iterator[Cure]:
    """Yield each remedy with the error that it leaves. `ruined` is the run that went wrong."""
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
    """Find few modules that cure the error when they are kept in float32.

    Add the module in which the error begins, and repeat. Then drop the modules that aren't needed.

    Each step costs a run of the model. So after a few rounds, all remaining modules are added at
    once, and none is dropped.
    """

    def keeping(modules: Iterable[str], heal: bool = False) -> Spread:
        return subject.spread(
            replace(ruined, kept=frozenset(modules)), _MENDED, heal=heal
        )

    kept: tuple[str, ...] = ()
    spread = keeping(kept)
    for round_ in range(_MOST_ROUNDS):
        if spread.onset is None:
            break
        more = keeping(kept, heal=True).healed if round_ >= _ONE_BY_ONE else []
        wider = _with_modules_of([spread.onset, *more], kept)
        if wider == kept:
            break
        kept, spread = wider, keeping(wider)
    for module in (
        kept[:-1] if len(kept) <= _ONE_BY_ONE and not spread.is_ruined else ()
    ):
        fewer = tuple(path for path in kept if path != module)
        if not (without := keeping(fewer)).is_ruined:
            kept, spread = fewer, without
    return kept, spread


def _with_modules_of(onsets: Iterable[Onset], kept: tuple[str, ...]) -> tuple[str, ...]:
    """`kept` plus the module of each onset.

    The model itself is never added, since that would leave nothing in low precision.
    """
    modules, before = dict.fromkeys(kept), set(kept)
    for onset in onsets:
        path = with_parents(origin.module_path(onset.node) or "")
        # If an error begins inside a kept module, it came from rounding that module's inputs, so
        # take the enclosing module.
        outside = (m for at, m in enumerate(path) if before.isdisjoint(path[at:]))
        if module := next(outside, ""):
            modules[module] = None
    return tuple(m for m in modules if modules.keys().isdisjoint(with_parents(m)[1:]))
