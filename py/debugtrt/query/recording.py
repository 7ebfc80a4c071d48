"""`Recording`: what `debugtrt.load` returns, with one method for each query."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from .diff import diff, diff_from_previous
from .document import Answer, DictDocument, ListDocument
from .kernels.costs import kernels
from .kernels.profiles import Paths
from .kernels.text import kernel_lines
from .model import Compile, RecordingError, RunLog
from .outcome import explain_run
from .overview.check import GateResult, Limits, check
from .overview.compare import compare
from .overview.compare_text import comparison_lines
from .overview.summary import summarise, summary_lines
from .pasted import squeeze
from .runs import RecordedRun, all_runs, numbers
from .stages import list_partitions, list_stages, show_diff, show_stage
from .verdict import about_older_runs
from .why import why

ALL = "all"
_NO_GRAPH = (
    "No graph reached Torch-TensorRT in this run. `debugtrt summary DIR` shows it, and "
    "`debugtrt stages DIR` lists any older compiles."
)


@dataclass(frozen=True)
class Recording:
    """The compiles in a folder, oldest first.

    The queries give what the commands of the same names print with `--json`. Their `compile` is
    a number from `stages()`. The default is the newest compile that went wrong, or else the
    newest compile.
    """

    path: Path
    compiles: list[Compile]
    logs: list[RunLog] = field(default_factory=list, repr=False)
    # The names of the recorder's own files that could not be read.
    lost_files: list[str] = field(default_factory=list, repr=False)
    # Treat all files as one run, whatever their run ids.
    is_one_run: bool = field(default=False, repr=False)

    @property
    def runs(self) -> list[RecordedRun]:
        if self.is_one_run:
            return [RecordedRun(None, self.compiles, self.logs, self.lost_files)]
        return all_runs(self.compiles, self.logs, self.lost_files)

    def run(self, number: int | str) -> Recording:
        """One run alone, counted from 0 or from -1 for the newest, or "all" as one run.

        Its compiles keep their numbers.
        """
        if number == ALL:
            return replace(self, is_one_run=True)
        runs = self.runs
        if not (isinstance(number, int) and -len(runs) <= number < len(runs)):
            listed = "; ".join(
                f"{n} has {_contents(run)}" for n, run in enumerate(runs)
            )
            raise RecordingError(f"There is no run {number!r}. Run {listed}.")
        run = runs[number]
        return replace(
            self, compiles=run.compiles, logs=run.logs, lost_files=run.lost_files
        )

    def only_compile(self, number: int) -> Recording:
        """One compile, and what Dynamo says of the function that it is a graph of."""
        compile_ = self.compile(number)
        name, logs = compile_.file.name, []
        for log in self.logs:
            traces = [
                replace(t, compiles=[name]) for t in log.traces if name in t.compiles
            ]
            logs += [replace(log, traces=traces)] if traces else []
        return replace(self, compiles=[compile_], logs=logs, lost_files=[])

    def compile(self, number: int | None = None) -> Compile:
        if not self.compiles:
            raise RecordingError(_NO_GRAPH)
        if number is None:
            troubled = [c for c in self.compiles if c.status != "compiled"]
            return (troubled or self.compiles)[-1]
        # Search by number and not by index: a part of a recording keeps the original numbers.
        found = next((c for c in self.compiles if c.number == number), None)
        if found is None:
            raise RecordingError(
                f"There is no compile {number}: this recording has {len(self.compiles)}, "
                "counted from 0. `debugtrt stages` lists them."
            )
        return found

    def select(self, number: int | None) -> list[Compile]:
        everything = number is None and self.compiles
        return self.compiles if everything else [self.compile(number)]

    def stages(self, compile: int | None = None) -> ListDocument:
        """Each compile, with its stages."""
        return list_stages(self.select(compile))

    def show(self, stage: int | str, compile: int | None = None) -> DictDocument:
        """The graph after a stage, and the graphs inside it."""
        found = self.compile(compile)
        return show_stage(found, found.stage(stage))

    def diff(
        self,
        stage: int | str,
        other: int | str | None = None,
        compile: int | None = None,
    ) -> DictDocument:
        """What one stage changed or, given two, how the second differs from the first."""
        found = self.compile(compile)
        if other is None:
            return show_diff(diff_from_previous(found, found.stage(stage)))
        return show_diff(diff(found, found.stage(stage), found.stage(other)))

    def why(self, name: str | None = None, compile: int | None = None) -> Answer:
        """Where a node, layer, module, line or error came from; with no name, the failure."""
        if name and squeeze(name):
            return why(self.select(compile), name)
        if compile is not None:
            return explain_run(self.only_compile(compile).runs[0], " in this compile")
        runs = self.runs
        older = about_older_runs(runs)
        footnote = (
            older and f"{older} `debugtrt stages` lists them, and --run picks one."
        )
        return replace(explain_run(runs[-1]), footnote=footnote)

    def kernels(
        self, profile: Paths | None = None, compile: int | None = None
    ) -> DictDocument:
        """Each engine's kernels and, given a profile, the time of each module and line.

        By default, this covers all the compiles of the newest run.
        """
        chosen = self.runs[-1].compiles if compile is None else self.select(compile)
        return DictDocument(kernels(chosen, profile), kernel_lines)

    def partitions(self, compile: int | None = None) -> ListDocument:
        """The partition report of each compile that got as far as having one."""
        return list_partitions(self.select(compile))

    def summary(self) -> DictDocument:
        """The newest run: its graphs, what lies between them, and what to change first."""
        return DictDocument(summarise(*self._newest("This recording")), summary_lines)

    def compare(self, other: Recording | str | os.PathLike[str]) -> DictDocument:
        """What changed from this recording's newest run to that of `other`."""
        before, notes = self._newest("The first recording")
        after, more = _opened(other)._newest("The second recording")
        return DictDocument(compare(before, after, [*notes, *more]), comparison_lines)

    def check(
        self,
        *,
        baseline: Recording | str | os.PathLike[str] | None = None,
        min_tensorrt: float | None = None,
        max_engines: int | None = None,
        all_runs: bool = False,
        allow_unchecked: bool = False,
    ) -> GateResult:
        """The gate for CI, on the newest run. The result is true if it passes."""
        limits = Limits(min_tensorrt, max_engines, allow_unchecked)
        run, notes = (self.run(ALL) if all_runs else self)._newest("This recording")
        old = None
        if baseline is not None:
            earlier = _opened(baseline)
            old, more = (earlier.run(ALL) if all_runs else earlier)._newest(
                "The baseline"
            )
            notes += more
        return check(run, limits, old, notes)

    def _newest(self, called: str) -> tuple[RecordedRun, list[str]]:
        """The newest run, and notes about the older runs and lost files that it leaves out."""
        runs = self.runs
        notes = about_older_runs(runs, called), runs[-1].about_losses(called)
        return runs[-1], list(filter(None, notes))


def _contents(run: RecordedRun) -> str:
    found = [compile_.number for compile_ in run.compiles]
    return f"compile {numbers(found)}" if found else "no compile"


def _opened(given: Recording | str | os.PathLike[str]) -> Recording:
    from .reader import load  # imported late, since reader imports this module

    return given if isinstance(given, Recording) else load(given)
