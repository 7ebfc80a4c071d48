"""What the program's process tells the search. It is all plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# The environment variable that tells the program where the search listens.
ADDRESS = "_DEBUGTRT_FIX"
# What an engine must take over to be worth its edges, going by upstream's default
# `min_block_size`. It only ranks candidates.
_OPS_PER_ENGINE = 5


@dataclass(frozen=True)
class CompileCall:
    """A call of the compiler, which the program has been stopped in."""

    place: str | None  # file.py:LINE
    # For torch.compile, the same for all graphs that share one `options`. Else None.
    backend: str | None
    settings: Mapping[str, Any]  # those that this entry point takes, with their values
    features: frozenset[str]  # which of "attention", "float64" and "complex" it has


@dataclass(frozen=True)
class Trouble:
    # "failure", "crash", "hang", "wrong", "precision", "unproved", or "invalid" for an
    # engine that TensorRT builds with a warning that it can't run at some size.
    kind: str
    phase: str
    stage: str
    message: str
    op: str | None = None  # the guilty one
    suspects: tuple[str, ...] = ()  # other ops that may be behind it
    remedies: tuple[Mapping[str, Any], ...] = ()  # options that a finding proposes
    advice: tuple[str, ...] = ()  # what a finding proposes beyond options

    @property
    def stops_the_compile(self) -> bool:
        return self.kind in ("failure", "crash", "hang")

    @property
    def is_doubt(self) -> bool:
        """A converter's odd shape or dtype in a dry run. Verify says whether it does harm."""
        return self.kind == "wrong"

    @property
    def is_about_sizes(self) -> bool:
        """No option changes the range of sizes that the program asks for."""
        return self.kind == "invalid"

    @property
    def is_lack_of_proof(self) -> bool:
        return self.kind == "unproved"

    def __str__(self) -> str:
        if self.stops_the_compile:
            where = " ".join(filter(None, (self.phase, self.stage)))
            return f"{self.kind} in {where}: {self.message}"
        return self.message


@dataclass(frozen=True)
class Split:
    """How a graph divides between TensorRT and PyTorch."""

    engines: int
    inside: int  # ops in TensorRT
    outside: int
    causes: tuple[tuple[str, str], ...] = ()  # (op, reason) of those outside

    @property
    def share(self) -> float:
        return round(100 * self.inside / (self.inside + self.outside or 1), 1)

    @property
    def cost(self) -> tuple[bool, int]:
        """Lower is better. No engine at all is the last resort."""
        return not self.engines, self.outside + _OPS_PER_ENGINE * self.engines

    def improves_on(self, other: Split) -> bool:
        """Better in engines or in ops, and worse in neither."""
        if not (self.engines and other.engines):
            return self.engines > 0
        no_worse = self.engines <= other.engines and self.outside <= other.outside
        return no_worse and self.cost < other.cost

    def __str__(self) -> str:
        return f"{self.engines} engine(s), {self.share:g}% of ops in TensorRT"


@dataclass(frozen=True)
class TrialResult:
    troubles: tuple[Trouble, ...] = ()
    split: Split | None = None  # None if it did not get that far
    # For each engine, how often each op that can be excluded occurs in it.
    engine_ops: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    digest: str = ""  # of the graphs that were handed to the converters
    checked: tuple[str, ...] = ()  # the checks' own summaries
    unchecked: tuple[str, ...] = ()
