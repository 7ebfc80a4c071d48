"""A recording in memory.

A node keeps its id for as long as it is the same node, through copies, renames and edits.
So the graphs of a stage are lists of ids, and a node has one version for each change.
"""

from __future__ import annotations

import bisect
import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from ..format.findings import FAILURE, Finding, Raised
from ..format.from_core import PartitionReport
from ..format.kernels import KernelList
from ..format.nodes import RecordedNode, call_of
from ..format.records import (
    LayerRow,
    LinkRow,
    ProcessDeath,
    StageHeading,
    StageOutcome,
    expand,
    in_ranges,
)
from ..format.runs import LogHeader, RunEnd, Trace
from .graph_history import GraphsAfterStage


class RecordingError(Exception):
    """A recording can't be read, or holds no answer to the question."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    near = difflib.get_close_matches(name[:200], set(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


@dataclass(frozen=True)
class RecordedStage(StageOutcome, StageHeading):
    findings: list[Finding] = field(default_factory=list)
    layers: list[LayerRow] = field(default_factory=list)
    kernels: KernelList | None = field(default=None, repr=False)
    error: Finding | None = None  # its `raised` field holds the exception
    is_complete: bool = (
        True  # the compiler did its work, though a hook may then have raised
    )
    # Every graph that exists after the stage. A stage that changes none shares this object with
    # the stage before.
    graphs: GraphsAfterStage = field(default_factory=GraphsAfterStage, repr=False)
    kept: dict[str, list[int]] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"stage {self.index} ({self.phase} {self.name})"

    def heading(self) -> dict[str, Any]:
        keys = ("index", "phase", "name", "graph_path")
        return {key: getattr(self, key) for key in keys}

    def graph_called_by(self, node: RecordedNode, path: str) -> str | None:
        """The path of the submodule or branch that a node of graph `path` refers to."""
        inner = f"{path}.{node.target}" if path else node.target
        refers = node.op in ("call_module", "get_attr") and inner != path
        return inner if refers and inner in self.graphs else None

    def holds(self, node: int, among: Iterable[str] | None = None) -> str | None:
        """The path of the graph that has the node, if any has."""
        paths = self.graphs if among is None else among
        found = (path for path in paths if in_ranges(node, self.graphs.get(path, [])))
        return next(found, None)


@dataclass(frozen=True)
class RunLog(LogHeader):
    """What one process recorded outside any compile, oldest first."""

    file: Path
    traces: list[Trace] = field(default_factory=list, repr=False)
    findings: list[Finding] = field(default_factory=list, repr=False)
    # Findings about calls, each with its compile's file name. The reader moves them to that
    # compile.
    of_compiles: list[tuple[str, Finding]] = field(default_factory=list, repr=False)
    end: RunEnd | None = None
    is_cut_short: bool = False  # the log's last record is lost


@dataclass(kw_only=True)
class Compile:
    """One compile's file. The fields from `started` to `break_source` are its `CompileHeader`."""

    file: Path
    started: str
    rank: str | None
    versions: dict[str, str]
    gpu: str | None
    settings: list[list[Any]]
    run: str | None
    process: int | None
    function: str | None
    source: str | None
    caller: str | None
    break_reason: str | None
    break_source: str | None
    from_dynamo: bool = False  # whether torch.compile started this compile
    checks: list[str] = field(default_factory=list)  # such as "Verify"
    death: ProcessDeath | None = None
    number: int = 0  # its place in the recording
    stages: list[RecordedStage] = field(default_factory=list, repr=False)
    running: RecordedStage | None = None  # the stage that had begun when the file ends
    report: PartitionReport | None = field(default=None, repr=False)
    history: list[list[RecordedNode]] = field(
        default_factory=list, repr=False
    )  # by node id
    links: dict[int, LinkRow] = field(default_factory=dict, repr=False)
    # The multiply-adds of each lowered node that has any. None is unknown.
    work: dict[int, int | None] | None = field(default=None, repr=False)
    sizes: list[list[int]] | None = None  # [least, most] of its inputs' dynamic sizes
    replaced: dict[int, int] = field(default_factory=dict, repr=False)

    @property
    def title(self) -> str | None:
        return f"{self.function} ({self.source})" if self.source else self.function

    @property
    def graph_break(self) -> str | None:
        return ": ".join(filter(None, (self.break_source, self.break_reason))) or None

    @property
    def failed(self) -> RecordedStage | None:
        return self.stages[-1] if self.stages and self.stages[-1].error else None

    @property
    def raised(self) -> Raised | None:
        """The exception that ended the compile."""
        error = self.stages[-1].error if self.stages else None
        return error.raised if error else None

    @property
    def status(self) -> str:
        """ "compiled", "failed", or "unfinished" if it was killed or is still running."""
        if self.failed:
            return "failed"
        done = self.stages and self.stages[-1].phase == "compiled"
        return "compiled" if done else "unfinished"

    @property
    def findings(self) -> list[Finding]:
        return [finding for stage in self.stages for finding in stage.findings]

    def was_stopped_by(self, finding: Finding) -> bool:
        """Whether a check stopped the compile for `finding`, which is then shown as the failure."""
        error = self.stages[-1].error if self.stages else None
        return bool(
            error and error.kind != FAILURE and error.message == finding.message
        )

    def stage(self, key: int | str) -> RecordedStage:
        """A stage by its index, or by a name or a phase that identifies a single stage."""
        text = str(key)
        if text.isascii() and text.removeprefix("-").isdigit() and len(text) < 10:
            if -len(self.stages) <= int(text) < len(self.stages):
                return self.stages[int(text)]
            raise RecordingError(
                f"There is no stage {text}: this compile has {len(self.stages)}, "
                "counted from 0. `debugtrt stages` lists them."
            )
        found = [stage for stage in self.stages if stage.name == text]
        found = found or [stage for stage in self.stages if stage.phase == text]
        if not found:
            hint = suggestion(text, (stage.name for stage in self.stages))
            hint = hint or " `debugtrt stages` lists them."
            raise RecordingError(f"No stage named {text!r} in this compile.{hint}")
        telling = [s for s in found if s.changed or s.phase == "submodule"]
        if len(found) == 1 or len(telling) == 1:
            return (telling or found)[0]
        listed = ", ".join(f"{stage.index} ({stage.phase})" for stage in found)
        raise RecordingError(
            f"{text!r} names several stages: {listed}. Give the index."
        )

    def node(self, node: int, stage: int | None = None) -> RecordedNode:
        """The node as it was after `stage`; by default, as it last was."""
        versions = self.history[node]
        if stage is None:
            return versions[-1]
        place = bisect.bisect(versions, stage, key=attrgetter("stage"))
        return versions[max(place - 1, 0)]

    def graph(
        self, stage: RecordedStage, path: str | None = None
    ) -> list[RecordedNode]:
        ranges = stage.graphs.get(stage.graph_path if path is None else path, [])
        history, index = self.history, stage.index
        latest = (history[node][-1] for node in expand(ranges))
        return [n if n.stage <= index else self.node(n.id, index) for n in latest]

    def nodes(self, stage: RecordedStage) -> Iterator[RecordedNode]:
        """The nodes of all the graphs that exist after `stage`."""
        for path in stage.graphs:
            yield from self.graph(stage, path)

    def call(self, node: RecordedNode, stage: int | None = None) -> str:
        """The node's call as text, such as `aten.add.Tensor(%x, 1)`."""
        names = [f"%{self.node(number, stage).name}" for number in node.inputs]
        return call_of(node, names)

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """For each node, the later nodes that came from it."""
        found: dict[int, list[int]] = {}
        for child, link in sorted(self.links.items()):
            for parent in link.parents:
                found.setdefault(parent, []).append(child)
        return found

    def folded_into(self, constant: int) -> list[RecordedNode]:
        """The ops and parameters that a folded constant was computed from."""
        link = self.links.get(constant)
        if link is None or link.how != "folded":
            return []
        before = self.history[constant][0].stage - 1
        found = [self.node(parent, before) for parent in link.parents]
        seen = set(link.parents)
        for node in found:
            for number in node.inputs:
                if number not in seen:
                    seen.add(number)
                    found.append(self.node(number, before))
        return found

    @cached_property
    def constants(self) -> dict[int, list[int]]:
        """For each node, the constants that it was folded into."""
        found: dict[int, list[int]] = {}
        for constant in self.links:
            for part in self.folded_into(constant):
                found.setdefault(part.id, []).append(constant)
        return found

    @cached_property
    def layers(self) -> dict[int, list[LayerRow]]:
        found: dict[int, list[LayerRow]] = {}
        for stage in self.stages:
            for layer in stage.layers:
                found.setdefault(layer.node, []).append(layer)
        return found

    def across_boundaries(self, node: int) -> int:
        """The node that a submodule's input or result stands for; any other node itself."""
        link = self.links.get(node)
        while link and link.how == "boundary":
            node = link.parents[0]
            link = self.links.get(node)
        return node
