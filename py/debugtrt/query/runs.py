"""The runs of a recording."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..format.file_names import is_of_earlier_run, is_of_other_run
from ..format.records import as_ranges
from ..format.runs import Trace
from .model import Compile, RunLog


@dataclass(frozen=True)
class RecordedRun:
    """What one `debugtrt run`, one notebook cell or one process with a Recorder recorded."""

    id: str | None
    compiles: list[Compile] = field(default_factory=list)
    logs: list[RunLog] = field(default_factory=list)
    # The names of files that can't be read, and that may be this run's.
    lost_files: list[str] = field(default_factory=list)

    @property
    def traces(self) -> list[Trace]:
        return [trace for log in self.logs for trace in log.traces]

    def about_losses(self, called: str = "This recording") -> str | None:
        if not self.lost_files:
            return None
        return (
            f"{called} is incomplete: {len(self.lost_files)} file(s) can't be read, and "
            "may hold a failure."
        )


def all_runs(
    compiles: Sequence[Compile], logs: Sequence[RunLog] = (), lost: Sequence[str] = ()
) -> list[RecordedRun]:
    """The runs, in the order that they began. `lost` names the files that can't be read."""
    runs: dict[str | None, RecordedRun] = {}
    files: list[Compile | RunLog] = [*compiles, *logs]
    newest_began_with = ""
    for file in sorted(files, key=lambda file: file.started):
        if file.run not in runs:
            own = [name for name in lost if not is_of_other_run(name, file.run or "")]
            runs[file.run] = RecordedRun(file.run, lost_files=own)
            newest_began_with = file.file.name
        if isinstance(file, Compile):
            runs[file.run].compiles.append(file)
        else:
            runs[file.run].logs.append(file)
    found = list(runs.values())
    # A later run may have lost all its files, so the newest run answers for those too.
    if found:
        since = [
            name for name in lost if not is_of_earlier_run(name, newest_began_with)
        ]
        found[-1] = replace(found[-1], lost_files=since)
    return found


def newest_run(compiles: Sequence[Compile]) -> list[Compile]:
    """The compiles of the last run that has any. All compiles of format 1 count as one run."""
    return all_runs(compiles)[-1].compiles if compiles else []


def numbers(values: Sequence[int]) -> str:
    """Compiles' numbers, as `0-3,7`."""
    ranges = as_ranges(sorted(set(values)))
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return ",".join(f"{a}-{a + n - 1}" if n > 1 else str(a) for a, n in pairs)
