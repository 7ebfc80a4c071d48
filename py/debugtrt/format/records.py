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
from .findings import FAILURE, FAULT, Finding, Place, Raised
from .from_core import SourceLine
from .remedy import Remedy

FORMAT = 4
# A reader refuses a file that is over these limits, so a writer stops short of them. All but
# MAX_LINE_BYTES also apply to a whole archive.
MAX_FILE_BYTES = 128 << 20
MAX_LINES = 400_000
MAX_WEIGHT = 32_000_000  # see `weight_of`
MAX_LINE_BYTES = 16 << 20

T = TypeVar("T")


def weight_of(text: bytes) -> int:
    """Estimate the cost of parsing some JSON, in plain values. Byte size is a poor guide."""
    return text.count(b",") + 4 * text.count(b"[") + 60 * text.count(b"{")


class NodeRow(NamedTuple):
    """The fields from `op` on, except `inputs`, index the file's tables. None is unknown."""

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
    public: int | None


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
_LATER = {"nodes": ("stack", "public")}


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
    break_source: str | None = None  # the line of that graph break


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
class ProcessDeath:
    """`"type": "death"`, which `debugtrt run` adds if the process died in the compile."""

    how: str  # such as "was killed by SIGSEGV"
    stack: list[str]  # Python's, as text, outermost first


def read_finding(data: Any) -> Finding:
    check(data, dict[str, Any])
    return Finding.from_dict(data)


def error_record(failure: Finding) -> dict[str, Any]:
    """The `error` of a `"stage"`, or of the `"error"` that follows one if a hook raised."""
    assert failure.raised is not None
    return {
        **vars(failure.raised),
        "reason": failure.message,
        "remedy": failure.remedy and failure.remedy.to_dict(),
        "details": failure.details,
        "module": failure.place.module,
        # A check such as Verify may stop the compile with a finding of its own.
        "finding": None if failure.kind == FAILURE else failure.for_users(),
    }


def read_error(data: Mapping[str, Any]) -> Finding:
    stack = [checked(SourceLine(*line)) for line in data.get("stack", ())]
    raised = checked(from_fields(Raised, {**data, "stack": stack}))
    if data.get("finding"):
        found = read_finding(data["finding"])
        return dataclasses.replace(found, level=FAULT, raised=raised)
    remedy = data["remedy"] and checked(Remedy.from_dict(data["remedy"]))
    details, place = data.get("details", []), checked(Place(module=data.get("module")))
    check(details, list[list[str]])
    require(type(data["reason"]) is str and all(len(row) == 2 for row in details))
    return Finding(
        FAILURE,
        data["reason"],
        FAULT,
        place,
        remedy or None,
        raised=raised,
        details=details,
    )


def from_fields(kind: type[T], record: Mapping[str, Any]) -> T:
    """Build the dataclass `kind` from `record`, ignoring keys that are not its fields."""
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
