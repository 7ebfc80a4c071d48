"""What the search knows of a compile call, and of each trial. It is all plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...format.findings import Finding
from ...query.overview.wording import and_work

# The environment variable that tells the program the options of `--set`.
SETTINGS = "_DEBUGTRT_FIX"
# How many ops an engine must take over to be worth its overhead, going by upstream's default
# `min_block_size`. It is used only to rank candidates.
_OPS_PER_ENGINE = 5
# Moving this percentage of the multiply-adds into TensorRT is worth having more engines.
_MUCH = 10


@dataclass(frozen=True)
class CompileCall:
    """A call of the compiler, in which the program is paused."""

    place: str | None  # file.py:LINE
    # For torch.compile, the same for all graphs that share one `options`. Else None.
    backend: str | None
    settings: Mapping[str, Any]  # the options that this entry point takes, with values
    features: frozenset[str]  # which of "attention", "float64" and "complex" it has
    number: int = 0  # counts the program's compile calls
    # What went wrong when the program went on and called the compiled model, if anything did.
    bad_call: str | None = None
    # Whether `bad_call` is a wrong result. The search then starts again, and repeats that call
    # after each build.
    repeats_the_call: bool = False


# A "trouble" is a `Finding` of one of these kinds. Its place names the guilty `op`, if excluding
# that op may help. Its facts may include `suspects` (other ops that may be the cause), `remedies`
# (options that were measured) and `advice` (what a check proposes other than options).
FAILURE, CRASH, HANG = "failure", "crash", "hang"
# In a dry run this is only a doubt, since it takes Verify to tell whether an odd dtype does harm.
WRONG = "wrong"
PRECISION = "precision"
INVALID = "invalid"  # TensorRT can't run it at some size, which no option changes
UNPROVED = "unproved"
STOPPERS = (FAILURE, CRASH, HANG)


def told(trouble: Finding) -> str:
    where = " ".join(filter(None, (trouble.place.phase, trouble.place.stage)))
    return (
        f"{trouble.kind} in {where}: {trouble}"
        if trouble.kind in STOPPERS
        else str(trouble)
    )


@dataclass(frozen=True)
class Split:
    """How a graph divides between TensorRT and PyTorch."""

    engines: int
    inside: int  # ops in TensorRT
    outside: int
    causes: tuple[tuple[str, str], ...] = ()  # (op, reason) of those outside
    work: int = 0  # all the multiply-adds, if they are known
    work_inside: int = 0

    @property
    def share(self) -> float:
        return round(100 * self.inside / (self.inside + self.outside or 1), 1)

    @property
    def work_share(self) -> float | None:
        return round(100 * self.work_inside / self.work, 1) if self.work else None

    @property
    def cost(self) -> tuple[bool, int, int]:
        """Lower is better. No engine at all is the last resort, and work counts before ops."""
        work_outside = 0 if self.work_share is None else round(100 - self.work_share)
        return (
            not self.engines,
            work_outside,
            self.outside + _OPS_PER_ENGINE * self.engines,
        )

    def improves_on(self, other: Split) -> bool:
        """Whether this split costs less, and either moves much more work or is worse in nothing."""
        if not (self.engines and other.engines):
            return self.engines > 0
        no_worse = self.engines <= other.engines and self.outside <= other.outside
        return self.cost < other.cost and (
            no_worse or self.cost[1] + _MUCH <= other.cost[1]
        )

    def __str__(self) -> str:
        ops = f"{self.share:g}% of ops in TensorRT"
        return f"{self.engines} engine(s), {ops}{and_work(self.work_share)}"


@dataclass(frozen=True)
class TrialResult:
    troubles: tuple[Finding, ...] = ()
    split: Split | None = None  # None if the trial ended before partitioning
    # For each engine, how often each op that can be excluded occurs in it.
    engine_ops: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    digest: str = ""  # of the graphs that were handed to the converters
    checked: tuple[str, ...] = ()  # the checks' own summaries
    unchecked: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # all that its verdict rests on
