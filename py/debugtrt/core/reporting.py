"""Gather the partition report during `compile_module`, and deliver it to whoever asks:
`dryrun`, `debug=True`, the logger at DEBUG, or a hook that reads `info.report`.

A report never fails a compile.
"""

from __future__ import annotations

import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from torch.fx import GraphModule

from . import log
from .decisions import DECISIONS, Decisions
from .dispatch import RUN, graph_in
from .hooks import Deferred
from .report import PartitionReport
from .report_builder import Split, Whole, build_report
from .report_text import render
from .scope import Slot, current_scope

F = TypeVar("F", bound=Callable[..., Any])

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        _LOGGER.warning(
            "The partition report failed; the compile goes on.", exc_info=True
        )


class _Reporter:
    def __init__(self, gm: GraphModule, settings: Any) -> None:
        self.whole = Whole(gm, settings)
        self.decisions = Decisions(gm.graph, settings)
        self.report: Callable[[], PartitionReport | None] | None = None

    def publish(self, split: Split) -> None:
        whole = self.whole

        @functools.cache
        def report() -> PartitionReport | None:
            with _harmless():
                return build_report(whole, split)
            return None

        self.report = report
        if run := RUN.get():
            run.report = Deferred(report)

    def on_exit(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        with _harmless():
            unsplit = current_scope().result
            if self.report is None and isinstance(unsplit, GraphModule):
                split = Split(self.decisions)
                split.no_advice = "the partitioner did not run; use dryrun=True"
                split.add_graph(unsplit)
                self.publish(split)
            self._deliver()

    def _deliver(self) -> None:
        dryrun = self.whole.settings.dryrun
        wanted = dryrun or log.is_on(_LOGGER, logging.DEBUG)
        report = self.report() if wanted and self.report else None
        if report is None:
            return
        text = render(report)
        if not dryrun:
            log.emit(_LOGGER, logging.DEBUG, f"\n{text}")
            return
        print(f"\n{text}")
        if isinstance(dryrun, (str, os.PathLike)):
            try:
                print(f"Dry-run report saved to {_save(text, Path(dryrun))}")
            except OSError as error:
                _LOGGER.warning("The dry-run report is printed, not saved: %s", error)


_REPORTER: Slot[_Reporter] = Slot("reporter")


def start_report(gm: GraphModule, settings: Any) -> None:
    reporter = None
    if settings.dryrun or RUN.get() or log.is_on(_LOGGER, logging.DEBUG):
        with _harmless():
            reporter = _Reporter(gm, settings)
            current_scope().exits.push(reporter.on_exit)
    _REPORTER.set_for_scope(reporter)
    DECISIONS.set_for_scope(reporter.decisions if reporter else None)


def note_support(supported_ops: int, total_ops: int) -> None:
    if reporter := _REPORTER.get():
        reporter.whole.supported_ops, reporter.whole.total_ops = (
            supported_ops,
            total_ops,
        )


def note_single_engine(gm: GraphModule) -> None:
    """The whole graph becomes one engine, and no partitioner runs."""
    if reporter := _REPORTER.get():
        with _harmless():
            split = Split(
                reporter.decisions, no_advice="require_full_compilation is set"
            )
            split.add_submodule("_run_on_acc_0", gm, "tensorrt")
            reporter.publish(split)


def reported(partition: F) -> F:
    """A partitioner, with the report made to describe its result."""
    reporter = _REPORTER.get()
    if reporter is None:
        return partition

    @functools.wraps(partition)
    def partition_and_note(*args: Any, **kwargs: Any) -> Any:
        reporter.decisions.blocks = []
        result = partition(*args, **kwargs)
        with _harmless():
            settings, split = reporter.whole.settings, Split(reporter.decisions)
            if settings.enable_resource_partitioning:
                split.no_advice = (
                    "resource partitioning splits by the memory that is free"
                )
            elif settings.require_full_compilation:
                split.no_advice = "require_full_compilation is set"
            gm = graph_in(result[0] if isinstance(result, tuple) else result)
            assert gm is not None
            split.add_graph(gm)
            reporter.publish(split)
        return result

    return cast(F, partition_and_note)


def _save(text: str, wanted: Path) -> Path:
    """Write to `wanted` or, where a file is in the way, to name.1.txt, name.2.txt ..."""
    wanted = wanted / "dryrun.txt" if wanted.is_dir() else wanted
    wanted.parent.mkdir(parents=True, exist_ok=True)
    numbered = (f"{wanted.stem}.{n}{wanted.suffix}" for n in itertools.count(1))
    for path in itertools.chain([wanted], map(wanted.with_name, numbered)):
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            continue
        break
    return path
