"""Take notes for the partition report during `compile_module`."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from torch.fx import GraphModule

from .decisions import noting_decisions
from .partition_summary import SplitGraph, UnsplitGraph, build_report
from .partitions import PartitionReport
from .scope import current_scope

if TYPE_CHECKING:
    from .protocols import CompilationSettings

_LOGGER = logging.getLogger(__name__)


class PartitionNotes:
    """Hands the report on when `compile_module` ends, by whichever of its exits.

    It takes no notes unless the report is requested, and it never fails a compile.
    """

    def __init__(self, gm: GraphModule, settings: CompilationSettings) -> None:
        self.settings = settings
        # Set once the graph is split. It builds the report when it is first called.
        self.report: Callable[[], PartitionReport | None] | None = None
        self._gm: GraphModule | None = gm  # until it is split
        self._unsplit: UnsplitGraph | None = None
        self._readers: list[Callable[[PartitionReport], None]] = []

    def request(self, *readers: Callable[[PartitionReport], None]) -> None:
        """Start to take notes. At the end, each of `readers` is called with the report."""
        self._readers += readers
        if self._unsplit is None and self._gm is not None:
            with _harmless():
                exits = current_scope().exits
                noting = noting_decisions(self._gm.graph, self.settings)
                self._decisions = exits.enter_context(noting)
                self._unsplit = UnsplitGraph(self._gm, self.settings)
                exits.callback(self._finish)

    def note_support(self, supported_ops: int, total_ops: int) -> None:
        if self._unsplit is not None:
            self._unsplit.supported_ops = supported_ops
            self._unsplit.total_ops = total_ops

    def note_partitions(self, partitioned: GraphModule) -> None:
        no_advice = None
        if self.settings.enable_resource_partitioning:
            no_advice = "resource partitioning splits by the memory that is free"
        elif self.settings.require_full_compilation:
            no_advice = "require_full_compilation is set"
        self._note(lambda split: split.add_graph(partitioned), no_advice)

    def note_single_engine(self, gm: GraphModule) -> None:
        """The whole graph becomes one engine, and no partitioner runs."""
        self._note(
            lambda split: split.add_submodule("_run_on_acc_0", gm, "tensorrt"),
            "require_full_compilation is set",
        )

    def _note(self, fill: Callable[[SplitGraph], None], no_advice: str | None) -> None:
        self._gm = None
        if self._unsplit is None:
            return
        with _harmless():
            split = SplitGraph(self._decisions, no_advice)
            fill(split)
            build = functools.partial(_build_harmlessly, self._unsplit, split)
            self.report = functools.cache(build)

    def _is_refused(self) -> bool:
        """Whether the compile gave up because some op can't run in TensorRT."""
        counts = self._unsplit
        lacking = counts is not None and counts.supported_ops < counts.total_ops
        return lacking and self.settings.require_full_compilation

    def _finish(self) -> None:
        gm = current_scope().result
        if self.report is None and isinstance(gm, GraphModule):
            no_advice = "the partitioner did not run; use dryrun=True"
            self._note(lambda split: split.add_graph(gm), no_advice)
        elif self._gm is not None and self._is_refused():
            whole, no_advice = self._gm, "require_full_compilation is set"
            self._note(lambda split: split.add_unsupported(whole), no_advice)
        for read in self._readers:
            with _harmless():
                if report := self.report and self.report():
                    read(report)


def _build_harmlessly(
    unsplit: UnsplitGraph, split: SplitGraph
) -> PartitionReport | None:
    with _harmless():
        return build_report(unsplit, split)
    return None


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        message = "The partition report failed; the compile goes on."
        _LOGGER.warning(message, exc_info=True)
