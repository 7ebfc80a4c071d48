"""Which graphs exist after each stage.

A compile with thousands of engines has thousands of graphs and of stages, and most stages
touch one graph. So each graph keeps its own versions, and a stage is only a view of them.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from operator import itemgetter

Ranges = list[int]  # node ids, as `format.records.as_ranges` gives them


class GraphsAfterStage(Mapping[str, Ranges]):
    """The graphs after one stage, sorted by path. `touched` lists the paths that it changed."""

    def __init__(self) -> None:
        self.touched: list[str] = []
        self._number = 0
        # For each path: (the number of the view where it changed, its ranges or None if removed).
        self._versions: dict[str, list[tuple[int, Ranges | None]]] = {}

    def followed_by(self, changes: Mapping[str, Ranges | None]) -> GraphsAfterStage:
        """The view after the next stage. Call this only on the latest view."""
        after = GraphsAfterStage()
        after.touched = sorted(changes)
        after._number, after._versions = self._number + 1, self._versions
        for path, ranges in changes.items():
            self._versions.setdefault(path, []).append((after._number, ranges))
        return after

    def __getitem__(self, path: str) -> Ranges:
        versions = self._versions[path]
        place = bisect.bisect(versions, self._number, key=itemgetter(0))
        ranges = versions[place - 1][1] if place else None
        if ranges is None:
            raise KeyError(path)
        return ranges

    def __iter__(self) -> Iterator[str]:
        return (path for path in sorted(self._versions) if path in self)

    def __len__(self) -> int:
        return sum(path in self for path in self._versions)
