"""The whole job: see how the program fails, shrink it, and keep the best script on disk."""

from __future__ import annotations

import runpy
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from ...format.findings import Finding
from ...graphs.node_facts import about_node
from ...nogpu import mode
from ..program import load_program
from ..trials import OutOfTime, Trials
from . import output, resume, search
from .attempt import Attempt, start_worker
from .literals import Unwritable
from .model import Candidate, FlatProgram
from .outcome import HANG, ReduceError, are_same, is_wrong_result, step_of
from .script import Script, write_script

_LEAST_PATIENCE = 30.0
_BOUNDS = (2**3, 2**16, 2**40)  # to try on made-up integers, the roundest first
_OPS_PLACED = 30  # the most ops whose source lines the report lists


@dataclass(frozen=True)
class Job:
    program: Path
    folder: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    imports: Sequence[str] = ()  # files that register ops, converters or passes
    budget: float = 1800.0  # seconds in all
    patience: float = 300.0  # seconds in one stage, after which it counts as a hang
    resume: bool = False  # start from the best candidate of a search that stopped early


@dataclass(frozen=True)
class Reduced:
    failure: Finding
    script: Script
    ops: int
    original_ops: int
    trials: int
    stopped: str | None = None  # why the search ended early


def reduce(job: Job, tell: Callable[[str], None] = lambda line: None) -> Reduced:
    """Write the smallest script found into `job.folder`. `tell` is given lines of progress."""
    output.check_folder(job.folder, job.resume)
    deadline = time.monotonic() + job.budget
    with (
        tempfile.TemporaryDirectory(prefix="debugtrt-") as scratch,
        ExitStack() as stack,
    ):
        reduction, stopped = None, None
        try:
            trials = stack.enter_context(
                start_worker(job.imports, Path(scratch), deadline)
            )
            failure = _first_failure(job, trials, tell)
            reduction = _Reduction(job, failure, trials, Path(scratch), tell)
            reduction.run()
        except OutOfTime:
            stopped = "the time budget ran out"
        except KeyboardInterrupt:
            if reduction is None or reduction.best is None:
                raise
            stopped = "interrupted"
        if reduction is None or reduction.best is None:
            raise ReduceError(
                f"The budget of {job.budget:g} s ran out before any script was seen to fail, "
                "so nothing was written. Give a larger --budget."
            )
        reduction.save()  # an interrupt may have come between two of the files
        if stopped is None:
            (job.folder / output.PROGRESS).unlink()
        return replace(reduction.best, trials=trials.count, stopped=stopped)


def _first_failure(job: Job, trials: Trials, tell: Callable[[str], None]) -> Finding:
    attempt = Attempt(job.program, job.options, verify=False)
    tell(f"Compiling {job.program} ...")
    failure = attempt.run_in(trials, job.patience)
    if failure is None:
        tell("It compiles. Verifying it ...")
        failure = replace(attempt, verify=True).run_in(trials, job.patience)
    if failure is None:
        engines = " With no GPU, its engines were not run." if mode.active else ""
        raise ReduceError(
            f"{job.program} compiles and Verify finds no fault, so there is nothing to "
            f"reduce.{engines} If it fails with other options, give them with --set."
        )
    if failure.place.phase == "export":  # it did not load
        raise ReduceError(failure.message.partition(": ")[2])
    tell(f"It fails in {step_of(failure)}: {failure}")
    if failure.kind == HANG:
        tell(
            "If the compile is only slow, raise --hang-after. If it really hangs, lower "
            "--hang-after for quicker trials."
        )
    return failure


class _Reduction:
    def __init__(
        self,
        job: Job,
        failure: Finding,
        trials: Trials,
        scratch: Path,
        tell: Callable[[str], None],
    ) -> None:
        self._job, self._failure, self._trials = job, failure, trials
        self._scratch, self._tell = scratch, tell
        for path in job.imports:
            runpy.run_path(path)
        self._model = FlatProgram(load_program(job.program))
        self._options = job.options
        self._patience = job.patience
        # A candidate that hangs is of no interest, so don't wait long for one.
        if failure.kind != HANG:
            self._patience = min(
                job.patience, max(_LEAST_PATIENCE, 5 * trials.slowest_stage)
            )
        self._seen: dict[str, bool] = {}
        self._last = "no ops"
        self.best: Reduced | None = None
        self._best_candidate = Candidate(())
        self._digest = resume.digest(job.program)

    def run(self) -> None:
        for options, candidate in self._starts():
            self._options = options
            if self._fails(candidate):
                break
        else:
            raise ReduceError(
                f"Written out as a script, the model does not fail the same way ({self._last}), "
                f"so it can't be reduced. Report it with {self._job.program} itself."
            )
        candidate = search.shrink(candidate, self._fails)
        if candidate.real is None and self.best is not None:
            names = [*self.best.script.tensors, *self.best.script.own]
            needed = search.minimal(
                names,
                lambda kept: self._fails(replace(candidate, real=frozenset(kept))),
            )
            candidate = replace(candidate, real=frozenset(needed))
        for bound in _BOUNDS:
            if self._fails(replace(candidate, bound=bound)):
                break

    def _starts(self) -> Iterator[tuple[Mapping[str, Any], Candidate]]:
        """Yield the starting points: small candidates first, and random tensors before real."""
        model, given = self._model, self._job.options
        # Otherwise a candidate of a few ops would be left to PyTorch.
        converting = {**given, "min_block_size": 1}
        if self._job.resume:
            earlier = resume.load(self._job.folder, self._digest, model)
            yield from ((options, earlier) for options in (converting, given))
            raise ReduceError(
                f"The script in {self._job.folder} no longer fails as the model does. Give "
                "the options of the earlier search, or start again in another folder."
            )
        near = list(
            search.around(model, model.named(self._failure.facts.get("suspects", ())))
        )
        for options, parts in (
            (converting, near),
            (converting, [model.ops]),
            (given, [model.ops]),
        ):
            for real in (frozenset[str](), None):
                for ops in parts:
                    yield options, Candidate(ops, real=real)

    def _fails(self, candidate: Candidate) -> bool:
        if not candidate.ops:
            return False
        try:
            script = self._script(candidate, self._failure)
        except Unwritable as error:
            self._last = f"a script can't hold {error}"
            return False
        if script.text not in self._seen:
            self._seen[script.text] = self._try(candidate, script)
        return self._seen[script.text]

    def _script(self, candidate: Candidate, failure: Finding) -> Script:
        return write_script(
            self._model, candidate, self._options, self._job.imports, failure
        )

    def _try(self, candidate: Candidate, script: Script) -> bool:
        path = self._scratch / output.SCRIPT
        path.write_text(script.text, encoding="utf-8")
        torch.save(dict(script.tensors), self._scratch / output.TENSORS)
        verify = is_wrong_result(self._failure)
        found = Attempt(path, self._options, verify).run_in(
            self._trials, self._patience
        )
        same = found is not None and are_same(found, self._failure)
        self._last = (
            "it compiles" if found is None else f"it fails in {step_of(found)}: {found}"
        )
        verdict = (
            "compiles"
            if found is None
            else "fails " + ("the same way" if same else "another way")
        )
        size = self._model.size(candidate)
        # The search only tries smaller candidates, so this one is the new best.
        if found is not None and same:
            whole = self._model.size(Candidate(self._model.ops))
            self.best = Reduced(found, self._script(candidate, found), size, whole, 0)
            self._best_candidate = candidate
            self.save()
        self._tell(f"  trial {self._trials.count}: {size} op(s), {verdict}")
        return same

    def save(self) -> None:
        best = self.best
        assert best is not None
        lines = []
        for at in map(about_node, self._best_candidate.ops[:_OPS_PLACED]):
            places = dict.fromkeys([at.user_source, at.source])
            where = ", through ".join(filter(None, places)) or "unknown"
            module = f"   in module {at.module}" if at.module else ""
            lines.append(f"{at.node}   {where}{module}")
        report = output.bug_report(
            best.failure, best.script, best.ops, best.original_ops, lines
        )
        resume.save(self._job.folder, self._digest, self._best_candidate)
        output.save(self._job.folder, best.script, report)
