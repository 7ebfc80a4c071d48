"""Build a `Compile` or a `RunLog` from the records of its file, checking each."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..format.checking import check, check_ids, checked, require
from ..format.findings import FAILURE
from ..format.from_core import SLOT, PartitionReport, SourceLine
from ..format.kernels import KernelList
from ..format.migrations import Migration
from ..format.nodes import RecordedNode
from ..format.records import (
    COLUMNS,
    FORMAT,
    CompileHeader,
    LayerRow,
    LinkRow,
    NodeRow,
    ProcessDeath,
    StageHeading,
    StageOutcome,
    from_fields,
    read_error,
    read_finding,
    row_reader,
)
from ..format.runs import LogHeader, RunEnd, Trace
from .boundaries import GETITEM, tie_results
from .graph_history import GraphsAfterStage
from .model import Compile, RecordedStage, RecordingError, RunLog

Record = dict[str, Any]


def _format_of(file: Path, first: Record) -> int:
    version: int = first["format"]
    require(type(version) is int and version >= 1)
    if version > FORMAT:
        raise RecordingError(
            f"{file} has format {version}, and this debugtrt reads up to {FORMAT}. "
            "Upgrade debugtrt."
        )
    return version


class LogDecoder:
    """Builds a `RunLog` from a log's first record, and then from the others through `add`."""

    def __init__(self, file: Path, first: Record) -> None:
        _format_of(file, first)
        self.result = RunLog(file=file, **vars(checked(from_fields(LogHeader, first))))

    def add(self, record: Record) -> None:
        if record["type"] == "trace":
            self.result.traces.append(Trace.from_dict(record))
        elif record["type"] == "finding" and isinstance(record.get("of"), str):
            found = read_finding(record["finding"])
            self.result.of_compiles.append((record["of"], found))
        elif record["type"] == "finding":
            self.result.findings.append(read_finding(record["finding"]))
        elif record["type"] == "end":
            self.result = replace(self.result, end=checked(from_fields(RunEnd, record)))


class CompileDecoder:
    """Builds a `Compile` from a file's first record, and then from the others through `add`.

    A corrupt record raises ValueError, TypeError, LookupError or AttributeError.
    """

    def __init__(self, file: Path, first: Record) -> None:
        self._migrate = Migration(_format_of(file, first))
        self._migrate(first)
        header = checked(from_fields(CompileHeader, first))
        for setting in header.settings:
            require(list(map(type, setting)) == [str, str, bool])
        self.result = self.compile = Compile(file=file, **vars(header))
        self._pick = {table: row_reader(table, first["columns"]) for table in COLUMNS}
        self._stacks: dict[int | None, tuple[SourceLine, ...]] = {None: ()}
        self._strings: dict[int | None, Any] = {None: None}
        self._sources: dict[int | None, SourceLine | None] = {None: None}
        self._getitems: list[int] = []  # the ids of the getitems in the latest record
        self._note_context(first)

    def add(self, record: Record) -> None:
        """Apply one record. A record of an unknown type is from a later release, and is skipped."""
        self._migrate(record)
        self._note_context(record)
        if record["type"] == "begin":
            self.compile.running = RecordedStage(**vars(self._heading(record)))
        elif record["type"] == "stage":
            self.compile.stages.append(self._stage(record))
            self.compile.running = None
            tie_results(self.compile, self.compile.stages[-1], self._getitems)
            self._getitems.clear()
            self._amend(record)
        elif record["type"] == "error":
            self._amend(record)
        elif record["type"] == "finding":
            self._amend({"findings": [record["finding"]]})
        elif record["type"] == "work":
            self.compile.work = work = dict(record["multiply_adds"])
            self._require_nodes(list(work))
            check_ids([count for count in work.values() if count is not None])
            require(all((count or 0) < 1e30 for count in work.values()))
        elif record["type"] == "death":
            self.compile.death = checked(from_fields(ProcessDeath, record))

    def _note_context(self, record: Record) -> None:
        """Any record may say what kind of compile this is, or which checks take part."""
        check(record.get("checks", []), list[str])
        self.compile.checks += record.get("checks", [])
        self.compile.from_dynamo |= record.get("from_dynamo") is True
        if self.compile.sizes is None and (sizes := record.get("sizes")) is not None:
            check(sizes, list[list[int]])
            require(all(len(ends) == 2 for ends in sizes))
            self.compile.sizes = sizes

    def _amend(self, record: Record) -> None:
        """Give the latest stage the findings and the error that `record` has."""
        stages = self.compile.stages
        findings = stages[-1].findings
        findings.extend(map(read_finding, record.get("findings", ())))
        if "error" in record:
            error = read_error(record["error"])
            assert error.raised is not None
            nodes = error.raised.node, error.raised.tripped
            self._require_nodes([node for node in nodes if node is not None])
            stages[-1] = replace(stages[-1], error=error)
            is_listed = any(map(self.compile.was_stopped_by, self.compile.findings))
            if error.kind != FAILURE and not is_listed:
                findings.append(replace(error, raised=None))

    def _heading(self, record: Record) -> StageHeading:
        heading = checked(from_fields(StageHeading, record))
        require(heading.index == len(self.compile.stages))
        return heading

    def _stage(self, record: Record) -> RecordedStage:
        compile_, heading = self.compile, self._heading(record)
        outcome = checked(from_fields(StageOutcome, record))
        require(0 <= outcome.elapsed < 1e9)
        require(all(len(message) == 2 for message in outcome.messages))

        graphs = compile_.stages[-1].graphs if compile_.stages else GraphsAfterStage()
        kept = {}
        if "graphs" in record:
            self._add_nodes(record, heading.index)
            graphs, kept = self._graphs(graphs, record), record["kept"]
        layers = [checked(LayerRow(*row)) for row in self._rows(record, "layers")]
        self._require_nodes([layer.node for layer in layers])
        if "report" in record:
            compile_.report = checked(PartitionReport.from_dict(record["report"]))
        kernels = record.get("kernels")
        return RecordedStage(
            **vars(heading),
            **vars(outcome),
            layers=layers,
            kernels=None if kernels is None else KernelList.from_dict(kernels),
            graphs=graphs,
            kept=kept,
            is_complete="error" not in record,
        )

    def _rows(self, record: Record, table: str) -> list[tuple[Any, ...]]:
        return list(map(self._pick[table], record.get(table, ())))

    def _require_nodes(self, ids: list[int]) -> None:
        check_ids(ids)
        require(not ids or max(ids) < len(self.compile.history))

    def _add_nodes(self, record: Record, stage: int) -> None:
        strings, sources, history = self._strings, self._sources, self.compile.history
        for text in record["strings"]:
            require(type(text) is str)
            strings[len(strings) - 1] = text
        for source in self._rows(record, "sources"):
            sources[len(sources) - 1] = checked(SourceLine(*source))

        for lines in record.get("stacks", ()):
            stack = tuple(filter(None, (sources[line] for line in lines)))
            self._stacks[len(self._stacks) - 1] = stack

        earlier = len(history)
        used: list[int] = []
        for row in map(NodeRow._make, self._rows(record, "nodes")):
            call = strings[row.op], strings[row.target], strings[row.args]
            facts = strings[row.value], strings[row.module], sources[row.source]
            node = RecordedNode(
                row.id,
                stage,
                row.name,
                *call,
                row.inputs,
                *facts,
                self._stacks[row.stack],
                strings[row.public],
            )
            require(type(row.name) is str and type(row.inputs) is list)
            require(None not in call and node.args.count(SLOT) == len(row.inputs))
            require((node.public or node.args).count(SLOT) == len(row.inputs))
            if row.id == len(history):
                history.append([node])
            else:
                history[row.id].append(node)
            used += row.inputs
            used.append(row.id)
            if node.target == GETITEM:
                self._getitems.append(row.id)

        for link in map(LinkRow._make, self._rows(record, "links")):
            # A parent is older than its child, so lineage has no cycles.
            require(type(link.how) is str and max(link.parents) < earlier <= link.node)
            self.compile.links[link.node] = link
            used += [link.node, *link.parents]
        for old, new in record["replaced"]:
            self.compile.replaced[old] = new
            used += (old, new)
        self._require_nodes(used)

    def _graphs(self, before: GraphsAfterStage, record: Record) -> GraphsAfterStage:
        """All the graphs that exist after the stage of `record`."""
        touched = [r for r in record["graphs"].values() if r is not None]
        count = len(self.compile.history)
        for ranges in (*touched, *record["kept"].values()):
            check_ids(ranges)
            ends = map(sum, zip(ranges[::2], ranges[1::2], strict=True))
            require(max(ends, default=0) <= count and sum(ranges[1::2]) <= count)
        return before.followed_by(record["graphs"])
