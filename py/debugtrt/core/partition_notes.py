"""Take notes for the partition report during `compile_module`."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from torch.fx import GraphModule

from . import dryrun
from .decisions import noting_decisions
from .deferred import Deferred
from .partition_summary import SplitGraph, UnsplitGraph, build_report
from .partitions import PartitionReport
from .scope import current_scope

if TYPE_CHECKING:
    from .protocols import CompilationSettings

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")


class PartitionNotes:
    """Hands the report on when `compile_module` ends, by whichever of its exits.

    It takes no notes if nobody can ask for the report, and it never fails a compile.
    """

    def __init__(self, gm: GraphModule, settings: CompilationSettings) -> None:
        scope = current_scope()
        self._run = scope.run
        self._settings = settings
        self._gm: GraphModule | None = gm  # until it is split
        self._unsplit: UnsplitGraph | None = None
        self._report: Callable[[], PartitionReport | None] | None = None
        if self._run is not None or dryrun.is_wanted(settings):
            with _harmless():
                noting = noting_decisions(gm.graph, settings)
                self._decisions = scope.exits.enter_context(noting)
                self._unsplit = UnsplitGraph(gm, settings)
                scope.exits.callback(self._finish)

    def note_support(self, supported_ops: int, total_ops: int) -> None:
        if self._unsplit is not None:
            self._unsplit.supported_ops = supported_ops
            self._unsplit.total_ops = total_ops

    def note_partitions(self, partitioned: GraphModule) -> None:
        no_advice = None
        if self._settings.enable_resource_partitioning:
            no_advice = "resource partitioning splits by the memory that is free"
        elif self._settings.require_full_compilation:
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
            self._report = functools.cache(build)
            if self._run is not None:
                self._run.report = Deferred(self._report)

    def _is_refused(self) -> bool:
        """Whether the compile gave up because some op can't run in TensorRT."""
        counts = self._unsplit
        lacking = counts is not None and counts.supported_ops < counts.total_ops
        return lacking and self._settings.require_full_compilation

    def _finish(self) -> None:
        gm = current_scope().result
        if self._report is None and isinstance(gm, GraphModule):
            no_advice = "the partitioner did not run; use dryrun=True"
            self._note(lambda split: split.add_graph(gm), no_advice)
        elif self._gm is not None and self._is_refused():
            whole, no_advice = self._gm, "require_full_compilation is set"
            self._note(lambda split: split.add_unsupported(whole), no_advice)
        if dryrun.is_wanted(self._settings) and self._report:
            with _harmless():
                if report := self._report():
                    dryrun.deliver(report, self._settings)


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
