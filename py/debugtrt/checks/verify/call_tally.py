"""Totals over all the calls of one model. Their size does not grow with the number of calls."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ...format.findings import NOTE, UNCHECKED, Finding
from ...format.lists import at_most

_LISTED = 4
RANDOM = "all that the model returns is random"


@dataclass
class _Output:
    worst_error: float = 0.0
    worst_call: int = 0
    rows: int = 0  # how many rows of scores were compared
    agreeing: int = 0  # how many of those rows have the same top choice
    # The first calls in which a top choice differs, each with the reason.
    other_choices: list[str] = field(default_factory=list)


class CallTally:
    """Counts calls, and keeps `summary`, the finding as the user's dict, up to date.

    The tally refers to no model and no tensor.
    """

    def __init__(
        self, summary: Finding, listeners: Sequence[Callable[[Finding], None]]
    ) -> None:
        self._finding, self._listeners = summary, listeners
        self.summary = summary.for_users()
        self._start()

    def _start(self) -> None:
        self.seen = self.checked = self.wrong = 0
        self.skipped: Counter[str] = Counter()  # by the reason
        self._outputs: dict[str, _Output] = {}
        self._told, self._process = 0, os.getpid()

    def start_afresh_if_forked(self) -> None:
        """Reset the counts in a forked child, so that each process counts its own calls."""
        if self._process != os.getpid():
            self._start()

    def note(
        self,
        call: int,
        name: str,
        want: Any,
        got: Any,
        has_scores: bool,
        is_wrong: bool,
    ) -> None:
        """Count one output of one call."""
        if not all(isinstance(t, torch.Tensor) and t.numel() for t in (want, got)):
            return
        if want.shape != got.shape or want.is_complex() or got.is_complex():
            return
        output = self._outputs.setdefault(name, _Output())
        wide = torch.float32 if want.is_floating_point() else torch.long
        wide = torch.float64 if want.dtype is torch.float64 else wide
        want, got = want.to(wide), got.to(wide)
        error = float((got - want).abs().max())
        if not math.isfinite(error):
            same = (want == got) | (want.isnan() & got.isnan())
            errors = (got - want).abs().nan_to_num(math.inf, math.inf)
            error = float(errors.masked_fill(same, 0).max())
        if error > output.worst_error:
            output.worst_error, output.worst_call = error, call
        if has_scores and want.dim() and want.shape[-1] > 1:
            agrees = want.argmax(-1) == got.argmax(-1)
            output.rows += agrees.numel()
            output.agreeing += int(agrees.sum())
            if not agrees.all() and len(output.other_choices) < _LISTED:
                why = "a fault" if is_wrong else "a near tie within rounding"
                output.other_choices.append(f"call {call} ({why})")

    def after_call(self) -> None:
        """Tell the listeners at calls 1, 2, 4 and so on, in case the process is killed."""
        self._update()
        if self.seen >= 2 * self._told:
            self.tell()

    def tell(self) -> None:
        if self.seen > self._told and self._process == os.getpid():
            self._told = self.seen
            for listener in self._listeners:
                listener(self._finding)

    def _update(self) -> None:
        said = [f"Verify checked {self.checked} of {self.seen} call(s)"]
        said[0] += f", and {self.wrong} of them are wrong." if self.wrong else "."
        for reason, times in self.skipped.most_common(_LISTED):
            said.append(f"It left out {times}: {reason}.")
        ranked = sorted(
            self._outputs.items(), key=lambda o: (not o[1].rows, -o[1].worst_error)
        )
        if ranked:
            told = at_most((_in_words(*output) for output in ranked), _LISTED)
            said.append(f"Worst errors: {'; '.join(told)}.")
        is_blind = not self.checked and RANDOM not in self.skipped
        level = UNCHECKED if is_blind else NOTE
        outputs = {
            name: {
                "worst_error": o.worst_error if math.isfinite(o.worst_error) else None,
                "worst_call": o.worst_call or None,
                "top_choice_agrees": o.agreeing / o.rows if o.rows else None,
            }
            for name, o in self._outputs.items()
        }
        facts = {"calls": self.seen, "checked_calls": self.checked, "outputs": outputs}
        self._finding = replace(
            self._finding, message=" ".join(said), level=level, facts=facts
        )
        self.summary.update(self._finding.for_users(), level=level)


def _in_words(name: str, output: _Output) -> str:
    text = f"{name} {output.worst_error:.3g}"
    if output.worst_call:
        text += f" in call {output.worst_call}"
    if output.rows:
        text += f", with the same top choice in {output.agreeing} of {output.rows} rows"
    if output.other_choices:
        text += f", and another in {', '.join(output.other_choices)}"
    return text
