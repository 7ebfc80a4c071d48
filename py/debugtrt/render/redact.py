"""A recording without the user's code, folders, messages and values, for `--no-source`.

Text is left out unless its field is listed here, so a new field gives nothing away before
someone has looked at it. See docsrc/report.rst.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ..format.call_stacks import package_of
from ..format.findings import Finding
from ..format.from_core import Fallback, PartitionReport, SourceLine
from ..format.nodes import RecordedNode
from ..format.python_values import strings_in, without_python_values, without_strings
from ..format.runs import DynamoReason, Trace
from ..format.sharing import (
    LEFT_OUT,
    public_finding,
    public_sentence,
    without_data,
    without_log,
)
from ..query.model import Compile
from ..query.recording import Recording
from .scrub import Scrubber

T = TypeVar("T")

# By class: fields that hold only names, ids, shapes and words of debugtrt's own.
_KEPT = {
    "Compile": "started rank versions gpu run checks links replaced work sizes",
    "RecordedStage": "phase name graph_path runs_in layers graphs kept",
    "RecordedNode": "name op target args inputs value module public",
    "Raised": "type layer dtype",
    "Remedy": "options skip_passes",
    "KernelList": "read_from rows",
    "PartitionReport": "inputs outputs segments causes",
    "Fallback": "node op reason module source segment unpacks",
    "Setting": "name",
    "RunLog": "type started run rank",
    "RunEnd": "failure unrecorded",
    "Trace": "started function outcome compiles",
}
# Fields that hold sentences, which may quote an exception or a path.
_SCRUBBED = {
    "Recording": "lost_files",
    "Compile": "function source caller break_reason break_source settings",
    "RecordedStage": "messages",
    "Raised": "message tensorrt",
    "ProcessDeath": "how stack",
    "KernelList": "not_available",
    "PartitionReport": "notes",
    "Fallback": "detail",
    "Setting": "value",
    "DynamoReason": "text",
}
# The settings whose strings are words that Torch-TensorRT defines.
_MODES = (
    "tiling_optimization_level",
    "dynamic_shapes_kernel_specialization_strategy",
    "cuda_graph_strategy",
)

# The titles of Dynamo's graph breaks are fixed sentences. Values come after a bracket,
# a quote or a colon.
_TITLE = re.compile(r"(?:[\w /-]|\.(?=\w)|\(\)|`[\w.()]+`|=True|=False)*")
_SHAPE_GUARD = re.compile(
    r"tensor '[\w.\[\]']+' (?:size|stride|rank|dtype) mismatch"
    r"(?: at index \d+)?\. expected \w+, actual \w+"
)


def shareable(recording: Recording) -> Recording:
    """A redacted copy. All that the page shows must come from the copy, not from `recording`."""
    return replace(_Redaction(recording.compiles).of(recording), path=Path("recording"))


@functools.cache
def _fields(kind: type) -> list[tuple[str, str]]:
    """Each field that is not kept as it is, with what is done to it."""
    tables = {"keep": _KEPT, "scrub": _SCRUBBED}
    listed = {
        name: rule
        for rule, table in tables.items()
        for base in kind.__mro__
        for name in table.get(base.__name__, "").split()
    }
    names = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
    return [(n, listed.get(n, "")) for n in names if listed.get(n) != "keep"]


class _Redaction:
    def __init__(self, compiles: Sequence[Compile]) -> None:
        self._scrub = Scrubber(
            (name for compile_ in compiles for name in _names(compile_)),
            (text for compile_ in compiles for text in _private_texts(compile_)),
        )

    def of(self, value: T, rule: str = "") -> T:
        """A redacted copy of `value`. `rule` is the rule for the field that holds `value`."""
        copy: T = self._copy(value, rule)
        return copy

    def _copy(self, value: Any, rule: str) -> Any:
        if value is None or isinstance(value, (int, float)):
            return value
        if isinstance(value, str):
            return self._scrub(value) if rule == "scrub" else value and LEFT_OUT
        if isinstance(value, SourceLine):
            return _bare(value)
        if isinstance(value, Path):
            return Path(value.name)
        if isinstance(value, Finding):
            return self._finding(public_finding(value))
        if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
            return self._record(_prepared(value))
        if isinstance(value, (list, tuple)):
            return type(value)(self._copy(item, rule) for item in value)
        if isinstance(value, dict):
            return {self._copy(k, rule): self._copy(v, rule) for k, v in value.items()}
        return None

    def _finding(self, public: Finding) -> Finding:
        found = Finding.from_dict(dict(map(self._fact, public.to_dict().items())))
        details = self.of(public.details, "scrub")
        return replace(found, raised=self.of(public.raised), details=details)

    def _record(self, record: Any) -> Any:
        kind: type = type(record)
        new = {n: self._copy(getattr(record, n), rule) for n, rule in _fields(kind)}
        if dataclasses.is_dataclass(kind):
            return replace(record, **new)
        return record._replace(**new)

    def _fact(self, item: tuple[str, Any]) -> tuple[str, Any]:
        """Redact one (key, value) pair that `public_finding` has left in a finding."""
        key, value = item
        if key in (
            "remedy",
            "way_round",
        ):  # made of the names of ops, modules and passes
            return key, value
        return key, self._copy(value, "scrub")


@functools.lru_cache(maxsize=4096)
def _bare(source: SourceLine) -> SourceLine:
    """The line without text or folder. A library's line keeps its package, to mark it as such."""
    package = package_of(source)
    folder = f"/site-packages/{package}/" if package else ""
    return SourceLine(folder + source.file_name, source.line, "")


def _prepared(record: Any) -> Any:
    """Take out what can only be recognized by the record that it is in."""
    if isinstance(record, RecordedNode):
        # An older recording does not mark the harmless arguments, so hide every value.
        args = record.public or without_python_values(record.args)
        value = record.value and without_python_values(record.value)
        return record._replace(args=args, public=args, value=value)
    if isinstance(record, Fallback) and record.detail:
        return replace(record, detail=public_sentence(without_log(record.detail)))
    if isinstance(record, Compile):
        settings = [[n, _setting(n, value), d] for n, value, d in record.settings]
        said = record.break_reason and _title(record.break_reason)
        return replace(record, settings=settings, break_reason=said)
    if isinstance(record, PartitionReport):
        shown = [replace(s, value=_setting(s.name, s.value)) for s in record.settings]
        return replace(
            without_data(record),
            settings=shown,
            notes=list(map(public_sentence, record.notes)),
        )
    if isinstance(record, Trace):
        return _without_values(record)
    return record


def _without_values(trace: Trace) -> Trace:
    """Drop Dynamo's explanations and most guards, which quote code and the values it saw."""

    def only(text: str, reason: DynamoReason) -> DynamoReason:
        return replace(reason, text=text, explanation=None, hint=None)

    guard, stopped = trace.recompile, trace.stopped
    if guard is not None:
        about_shape = _SHAPE_GUARD.match(guard.text)
        guard = only(about_shape[0] if about_shape else f"a guard {LEFT_OUT}", guard)
    if stopped is not None:
        # With no explanation or hint, the text is from an arbitrary exception and not from Dynamo.
        is_dynamos = stopped.explanation or stopped.hint
        stopped = only(_title(stopped.text) if is_dynamos else LEFT_OUT, stopped)
    breaks = [only(_title(reason.text), reason) for reason in trace.breaks]
    return replace(trace, breaks=breaks, recompile=guard, stopped=stopped)


def _setting(name: str, value: str) -> str:
    return value if name in _MODES else without_strings(value)


def _title(text: str) -> str:
    found = _TITLE.match(text)
    return (found[0].strip() if found else "") or LEFT_OUT


def _nodes(compile_: Compile) -> Iterator[RecordedNode]:
    return (node for versions in compile_.history for node in versions)


def _names(compile_: Compile) -> Iterator[str]:
    yield ""  # the model's own path
    for node in _nodes(compile_):
        yield from (node.name, node.module or "")
    for stage in compile_.stages:
        yield from (layer.name for layer in stage.layers)
        yield from (path.rpartition(".")[2] for path in stage.graphs.touched)


def _private_texts(compile_: Compile) -> Iterator[str]:
    """What messages may quote: lines of code, and the messages of assertions."""
    lines = {line for node in _nodes(compile_) for line in (node.source, *node.stack)}
    lines.update(compile_.raised.stack if compile_.raised else ())
    yield from (line.text for line in lines if line)
    for args, public in {(node.args, node.public) for node in _nodes(compile_)}:
        yield from (text for text in strings_in(args) if text not in (public or ""))
