"""Which candidates to try. `fails` says whether one fails the way the model does."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from torch.fx import Node

from .model import Candidate, FlatProgram, maker, readers, shortcut

T = TypeVar("T")


def around(model: FlatProgram, suspects: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    """Ever larger sets of ops round the suspects, all smaller than the model."""
    chosen, last = set(suspects), 0
    for distance in range(9):
        ops = tuple(op for op in model.ops if op in chosen)
        if distance in (0, 1, 2, 4, 8) and last < len(ops) < len(model.ops):
            last = len(ops)
            yield ops
        for op in ops:
            chosen.update(map(maker, op.all_input_nodes), readers(op))


def shrink(candidate: Candidate, fails: Callable[[Candidate], bool]) -> Candidate:
    """A part of `candidate` that fails, and does not once any single op is taken away."""

    def keeping(ops: Sequence[Node]) -> Candidate:
        return replace(candidate, ops=tuple(ops))

    def bypassing(ops: Sequence[Node]) -> Candidate:
        gone = {op for op in candidate.ops if shortcut(op)}.difference(ops)
        rest = tuple(op for op in candidate.ops if op not in gone)
        return replace(candidate, ops=rest, bypassed=candidate.bypassed | gone)

    candidate = keeping(_window(candidate.ops, lambda ops: fails(keeping(ops))))
    while True:
        before = candidate
        candidate = keeping(minimal(candidate.ops, lambda ops: fails(keeping(ops))))
        # A chain that joins two guilty ops can't be removed, but its ops may be bypassed.
        optional = [op for op in candidate.ops if shortcut(op)]
        candidate = bypassing(minimal(optional, lambda ops: fails(bypassing(ops))))
        if candidate == before:
            return candidate


def minimal(items: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    """Take out ever smaller runs of `items` for as long as the rest fails."""
    run = max(1, len(items) // 2)
    while True:
        for end in range(len(items), 0, -run):
            rest = [*items[: max(0, end - run)], *items[end:]]
            if fails(rest):
                items = rest
        if run == 1:
            return items
        run = max(1, min(run, len(items)) // 2)


def _window(items: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    """Bisect for the last op that is needed, then for the first."""
    whole = items
    # The whole list is known to fail and the empty list to pass, so neither is tried.
    counts = range(len(whole))
    items = whole[: bisect.bisect_left(counts, True, 1, key=lambda n: fails(whole[:n]))]
    # Start with the shortest: most failures need few ops, and small candidates are quick.
    count = 1
    while count < len(items) and not fails(items[-count:]):
        count *= 2
    return items[-count:]
