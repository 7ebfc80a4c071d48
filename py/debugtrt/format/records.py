"""The lines of a compile's file, and the rows in them. See docsrc/recording_format.rst.

A reader skips record types, fields and columns that it does not know. So something new
can be recorded without a new format, provided that it has a default here.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from .checking import check, checked, require
from .findings import Finding
from .from_core import SourceLine
from .remedy import Remedy

FORMAT = 4
# A reader refuses more, so a writer stops before. The first two also hold for a whole archive.
MAX_FILE_BYTES = 128 << 20
MAX_LINES = 400_000
MAX_LINE_BYTES = 16 << 20

T = TypeVar("T")


class NodeRow(NamedTuple):
    """From `op` on, all but `inputs` are places in the file's tables. None is unknown."""

    id: int
    name: str
    op: int
    target: int
    args: int
    inputs: list[int]
    value: int | None
    module: int | None
    source: int | None
    stack: int | None


class LinkRow(NamedTuple):
    """Which earlier nodes a new one came from, and how that was established."""

    node: int
    how: str
    parents: list[int]


class LayerRow(NamedTuple):
    node: int
    name: str
    type: str
    shapes: Sequence[Sequence[int] | None]
    dtypes: Sequence[str]


# Rows are JSON arrays, to keep files small. A file's first line names their columns.
COLUMNS: Mapping[str, Sequence[str]] = {
    "sources": SourceLine._fields,
    "nodes": NodeRow._fields,
    "links": LinkRow._fields,
    "layers": LayerRow._fields,
}
# Columns that a file may lack. Their values are then unknown.
_LATER = {"nodes": ("stack",)}


@dataclass(frozen=True)
class CompileHeader:
    """`"type": "compile"`, the first line."""

    started: str
    rank: str | None
    versions: dict[str, str]
    gpu: str | None
    settings: list[list[Any]]  # [name, value, whether it is the default]
    run: str | None = None  # shared by the compiles of one run
    process: int | None = None
    function: str | None = None  # the model or the function
    source: str | None = None  # file.py:LINE of that function, or of the compile call
    caller: str | None = None  # file.py:LINE of the user's call that compiles
    break_reason: str | None = None  # why torch.compile ended this graph early
    break_source: str | None = None  # and at which line


@dataclass(frozen=True)
class StageHeading:
    """`"type": "begin"`, and the start of a `"stage"`."""

    index: int
    phase: str
    name: str
    graph_path: str


@dataclass(frozen=True)
class StageOutcome:
    """The fields of a `"stage"` that say how it went."""

    changed: bool = False
    elapsed: float = 0.0
    runs_in: str | None = None
    skipped: bool = False
    cached: bool = False
    messages: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class StageError:
    """The `error` of a `"stage"`, or of the `"error"` that follows one if a hook raised."""

    type: str
    message: str
    reason: str
    node: int | None = None  # the guilty one
    tripped: int | None = None  # the one that the exception was raised for
    layer: str | None = None
    tensorrt: list[str] = field(default_factory=list)
    remedy: Remedy | None = None
    details: list[list[str]] = field(default_factory=list)  # [label, text]
    finding: Finding | None = None  # if a check such as Verify stopped the compile
    # Before the first stage there are no nodes, so the error has an origin of its own.
    stack: list[SourceLine] = field(default_factory=list)
    module: str | None = None
    # The exception's first line, less all that the compiler's own source does not spell out.
    public: str | None = None

    @property
    def way_round(self) -> str | None:
        """The remedy as code to paste."""
        return None if self.remedy is None else str(self.remedy)

    def to_dict(self) -> dict[str, Any]:
        remedy = self.remedy and self.remedy.to_dict()
        finding = self.finding and self.finding.to_dict()
        return {**vars(self), "remedy": remedy, "finding": finding}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> StageError:
        remedy = None if data["remedy"] is None else Remedy.from_dict(data["remedy"])
        stack = [checked(SourceLine(*line)) for line in data.get("stack", ())]
        require(all(len(row) == 2 for row in data.get("details", ())))
        plain = {**data, "remedy": remedy, "stack": stack, "finding": None}
        error, finding = checked(from_fields(cls, plain)), data.get("finding")
        return dataclasses.replace(error, finding=finding and read_finding(finding))


@dataclass(frozen=True)
class ProcessDeath:
    """`"type": "death"`, which `debugtrt run` adds if the process died in the compile."""

    how: str  # such as "was killed by SIGSEGV"
    stack: list[str]  # Python's, as text, outermost first


def read_finding(data: Any) -> Finding:
    check(data, dict[str, Any])
    return Finding.from_dict(data)


def from_fields(kind: type[T], record: Mapping[str, Any]) -> T:
    """The dataclass `kind`, from those fields of `record` that it has."""
    names = (known.name for known in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: record[name] for name in names if name in record})


def row_reader(
    table: str, columns: Mapping[str, list[str]]
) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """Picks the values for `COLUMNS[table]` out of a row of a file that has `columns`."""
    names = [*columns[table], *_LATER.get(table, ())]
    pick = operator.itemgetter(*map(names.index, COLUMNS[table]))
    padding = [None] * (len(names) - len(columns[table]))
    return lambda row: pick([*row, *padding])


def as_ranges(numbers: Sequence[int]) -> list[int]:
    """[first, count, first, count ...] for the runs of consecutive numbers."""
    ranges: list[int] = []
    expected = None
    for number in numbers:
        if number == expected:
            ranges[-1] += 1
        else:
            ranges += (number, 1)
        expected = number + 1
    return ranges


def expand(ranges: Sequence[int]) -> list[int]:
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return [number for first, count in pairs for number in range(first, first + count)]


def in_ranges(number: int, ranges: Sequence[int]) -> bool:
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    return any(first <= number < first + count for first, count in pairs)
