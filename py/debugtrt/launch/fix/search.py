"""Decide what to screen and what to build next, for one compile call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from .candidates import EXCLUDED, Candidate, against_splits, against_troubles, excluding
from .evidence import INVALID, UNPROVED, WRONG, CompileCall, Split, TrialResult

# Runs a candidate: as a dry run, or, if told True, as a real build with the checks.
TrialRunner = Callable[[Candidate, bool], TrialResult]
# These options matter only by changing the graphs that reach the converters.
_SHAPE_THE_GRAPH = {
    EXCLUDED,
    "assume_dynamic_shape_support",
    "decompose_attention",
    "enable_experimental_decompositions",
    "min_block_size",
    "use_fast_partitioner",
}


class OptionSearch:
    """The search for one compile call.

    It can be stopped at any time, since `best` is only ever a candidate that was built and passed.

    ::

        run()
        ├── _mend()         follow each trouble to the next, until something works
        │   └── _bisect()   if an engine fails and no op is named
        ├── _improve()      fewer engines, more ops
        └── _shrink()       drop each option that is not needed
    """

    def __init__(self, call: CompileCall, start: Candidate, trial: TrialRunner) -> None:
        self.call = call
        self.start = start  # what earlier graphs of the same torch.compile need
        self.best: Candidate | None = None
        self.screened: dict[Candidate, TrialResult] = {}
        self.built: dict[Candidate, TrialResult] = {}
        self.finished = False
        self._trial = trial

    def result_of(self, candidate: Candidate) -> TrialResult:
        return self.built.get(candidate) or self.screened[candidate]

    def repeats_a_failure(self, candidate: Candidate) -> bool:
        """Whether the converters would get just what they got in a build that failed."""

        def key(of: Candidate) -> object:
            others = {pair for pair in of if pair[0] not in _SHAPE_THE_GRAPH}
            return self.screened[of].digest, others

        return bool(self.screened[candidate].digest) and any(
            key(other) == key(candidate)
            for other, result in self.built.items()
            if any(trouble.place.phase == "conversion" for trouble in result.troubles)
        )

    def run(self) -> None:
        self._build(self.start)
        if not all(t.kind == INVALID for t in self.built[self.start].troubles):
            self._mend()
        while self.best is not None and self._improve(self.best):
            pass
        if self.best is not None:
            self._shrink(self.best)
        self.finished = True

    def _mend(self) -> None:
        followed: set[Candidate] = set()
        met: set[object] = set()
        while self.best is None:
            if self._build_best_of(self.screened, once=True):
                continue
            failed = [c for c in self.screened if self.result_of(c).troubles]
            left = [c for c in failed if c not in followed]
            if not left:
                self._bisect(failed)
                return
            base = self._least_troubled(left)
            followed.add(base)
            result = self.result_of(base)
            # A change that left the troubles as they were leads nowhere new.
            if (troubles := _summary(result)) not in met:
                met.add(troubles)
                for candidate in against_troubles(base, result, self.call):
                    if self.start <= candidate:
                        self._screen(candidate)

    def _bisect(self, failed: list[Candidate]) -> None:
        """Leave more and more kinds of op to PyTorch, the rarest first."""
        stuck = [
            c
            for c in failed
            if all(t.place.phase == "conversion" for t in self.result_of(c).troubles)
            and self.screened[c].engine_ops
        ]
        if not stuck or EXCLUDED not in self.call.settings:
            return
        base = self._least_troubled(stuck)
        engines = self.screened[base].engine_ops
        guilty = [
            e
            for e in engines
            if any(t.place.stage == e for t in self.result_of(base).troubles)
        ]
        counts = sum((Counter(engines[e]) for e in guilty or engines), Counter[str]())
        ops = sorted(counts, key=lambda op: (counts[op], op))
        fails, works = 0, len(ops) + 1
        while works - fails > 1:
            middle = (fails + works) // 2
            if self._build(excluding(base, ops[:middle])):
                works = middle
            else:
                fails = middle
        if works <= len(ops):  # the op that made the difference may be enough
            self._build(excluding(base, [ops[works - 1]]))

    def _improve(self, best: Candidate) -> bool:
        split = self._split(best)
        candidates = against_splits(best, split, self.call)
        better = [
            candidate
            for candidate in candidates
            if self.start <= candidate
            and (screened := self._screen(candidate).split)
            and screened.improves_on(split)
        ]
        self._build_best_of(better, once=False)
        return self.best != best

    def _shrink(self, best: Candidate) -> None:
        for pair in sorted(best - self.start, key=str):
            assert self.best is not None
            smaller = self.best - {pair}
            screened = self._screen(smaller)
            if screened.split and screened.split.cost <= self._split(self.best).cost:
                self._build_best_of([smaller], once=True)

    def _build_best_of(self, candidates: Iterable[Candidate], once: bool) -> bool:
        """Build them in order of promise, until one works. False if none was built."""
        passed = [
            c
            for c in candidates
            if all(trouble.kind == WRONG for trouble in self.screened[c].troubles)
        ]
        count = len(self.built)
        for candidate in sorted(passed, key=self._rank):
            if candidate in self.built or self.repeats_a_failure(candidate):
                continue
            if self._build(candidate) or once:
                break
        return len(self.built) > count

    def _screen(self, candidate: Candidate) -> TrialResult:
        if candidate not in self.screened:
            self.screened[candidate] = self._trial(candidate, False)
        return self.screened[candidate]

    def _build(self, candidate: Candidate) -> bool:
        """Build a candidate, and return whether it works.

        A dry run comes first, since a crash in the build would leave no evidence.
        """
        if candidate not in self.built:
            screened = self._screen(candidate)
            result = self._trial(candidate, True)
            troubles = result.troubles
            if not candidate:  # nothing is proposed, so nothing needs proof
                troubles = tuple(t for t in troubles if t.kind != UNPROVED)
            # A build stops at its first failure, so add the others that the dry run found.
            if troubles:
                named = {trouble.place.op for trouble in troubles}
                troubles += tuple(
                    t for t in screened.troubles if t.place.op not in named
                )
            self.built[candidate] = replace(
                result,
                troubles=troubles,
                split=result.split or screened.split,
                engine_ops=screened.engine_ops,
            )
            if not troubles and (
                self.best is None or self._rank(candidate) < self._rank(self.best)
            ):
                self.best = candidate
        return not self.built[candidate].troubles

    def _least_troubled(self, candidates: Iterable[Candidate]) -> Candidate:
        return min(candidates, key=lambda c: (len(self.result_of(c).troubles), len(c)))

    def _split(self, candidate: Candidate) -> Split:
        return self.result_of(candidate).split or Split(0, 0, 0)

    def _rank(self, candidate: Candidate) -> tuple[tuple[bool, int, int], int, int]:
        doubts = len(self.result_of(candidate).troubles)
        return self._split(candidate).cost, doubts, len(candidate)


def _summary(result: TrialResult) -> frozenset[object]:
    return frozenset(
        (t.kind, t.place.phase, t.place.op, t.message) for t in result.troubles
    )
