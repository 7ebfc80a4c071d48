"""`stages`, `show`, `diff` and `partitions`: a compile as it was recorded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ..format.findings import Finding
from ..format.from_core import PartitionReport, partition_text, percent
from ..format.nodes import node_line
from .diff import Diff, diff_from_previous, node_dict
from .document import DictDocument, Line, ListDocument, plain
from .model import Compile, RecordedStage, RecordingError
from .overview.graphs import CompiledGraph
from .overview.savings import savings_of

Data = dict[str, Any]

_HEADER = ("started", "rank", "run", "title", "graph_break", "versions", "gpu")
_OUTCOME = ("changed", "elapsed", "runs_in", "skipped", "cached", "messages")


def list_stages(compiles: Sequence[Compile]) -> ListDocument:
    return ListDocument(map(_overview, compiles), _stages_lines)


def _overview(compile_: Compile) -> Data:
    stages = []
    for stage in compile_.stages:
        delta = diff_from_previous(compile_, stage)
        stages.append(
            {
                **stage.heading(),
                **{key: getattr(stage, key) for key in _OUTCOME},
                "findings": [finding.to_dict() for finding in stage.findings],
                "nodes": sum(stage.graphs.get(stage.graph_path, [])[1::2]),
                "added": len(delta.created),
                "removed": len(delta.erased),
                "edited": len(delta.edited),
                "layers": len(stage.layers),
                "error": str(stage.error) if stage.error else None,
            }
        )
    running = compile_.running
    return {
        "compile": compile_.number,
        "status": compile_.status,
        **{key: getattr(compile_, key) for key in _HEADER},
        "settings": {name: value for name, value, _ in compile_.settings},
        "stages": stages,
        "running": running and running.heading(),
    }


def _stages_lines(compiles: list[Data]) -> Iterator[Line]:
    for found in compiles:
        rank = f", rank {found['rank']}" if found["rank"] else ""
        facts = f"started {found['started'][:19]} UTC, {found['gpu'] or 'no GPU'}{rank}"
        yield f"compile {found['compile']}: {found['status']} ({facts})", "bold"
        if found["title"]:
            yield f"      {found['title']}", None
        if found["graph_break"]:
            yield f"      ends in a graph break at {found['graph_break']}", "yellow"
        width = max((len(_title(stage)) for stage in found["stages"]), default=0)
        for stage in found["stages"]:
            yield from _stage_lines(stage, width)
        if running := found["running"]:
            line = f"{running['index']:>4}  {running['phase']:<13}  {_title(running)}"
            yield f"{line}  was running when the recording ends", "red"


def _title(stage: Data) -> str:
    path, name = stage["graph_path"], stage["name"]
    return str(name if path in ("", name) else f"{name} in {path}")


def _stage_lines(stage: Data, width: int) -> Iterator[Line]:
    counts = (("+", stage["added"]), ("-", stage["removed"]), ("~", stage["edited"]))
    remarks = [f"{sign}{count}" for sign, count in counts if count and stage["index"]]
    remarks += [stage["runs_in"]] if stage["phase"] == "submodule" else []
    remarks += [f"{stage['layers']} layers"] if stage["layers"] else []
    remarks += [word for word in ("skipped", "cached") if stage[word]]
    remarks += [f"FAILED: {stage['error']}"] if stage["error"] else []
    line = (
        f"{stage['index']:>4}  {stage['phase']:<13}  {_title(stage):<{width}}  "
        f"{stage['nodes']:>5} nodes  {stage['elapsed'] * 1000:>8.1f} ms  "
    )
    style = (
        "red" if stage["error"] else None if remarks or not stage["index"] else "dim"
    )
    yield (line + " ".join(map(str, remarks))).rstrip(), style
    for finding in stage["findings"]:
        yield f"        {Finding.from_dict(finding)}", "yellow"


def _node_line(node: Data) -> str:
    value = f": {node['value']}" if node["value"] else ""
    statement = f"%{node['name']}{value} = {node['call']}"
    return node_line(statement, node["module"], node["source"])


def show_stage(compile_: Compile, stage: RecordedStage) -> DictDocument:
    root = stage.graph_path
    graphs = {
        path: [node_dict(compile_, n, stage.index) for n in compile_.graph(stage, path)]
        for path in stage.graphs
        if not root or f"{path}.".startswith(f"{root}.")
    }
    nodes = {"nodes": graphs.pop(root, []), "subgraphs": graphs}
    data = {"compile": compile_.number, **stage.heading(), **nodes}
    return DictDocument(data, _graph_lines)


def _graph_lines(shown: Data) -> Iterator[Line]:
    title = f"compile {shown['compile']}, stage {shown['index']}: {shown['phase']}"
    graphs = {f"{title} {_title(shown)}": shown["nodes"], **shown["subgraphs"]}
    for heading, nodes in graphs.items():
        yield heading, "bold"
        for node in nodes:
            is_call = node["op"].startswith("call_")
            yield f"  {_node_line(node)}", None if is_call else "dim"


def show_diff(delta: Diff) -> DictDocument:
    span = f"{delta.before or 'nothing'} to {delta.after}"
    return DictDocument(delta.to_dict(), partial(_diff_lines, span))


def _diff_lines(span: str, delta: Data) -> Iterator[Line]:
    counts = (f"{len(delta[key])} {key}" for key in ("created", "erased", "edited"))
    yield f"compile {delta['compile']}, {span}: {', '.join(counts)}", "bold"
    yield from ((f"- {_node_line(node)}", "red") for node in delta["erased"])
    yield from ((f"+ {_node_line(node)}", "green") for node in delta["created"])
    for edit in delta["edited"]:
        yield f"~ {_node_line(edit['after'])}", "yellow"
        yield f"    was {_node_line(edit['before'])}", "dim"


def list_partitions(compiles: Sequence[Compile]) -> ListDocument:
    reports = [_about_split(CompiledGraph(c, None)) for c in compiles if c.report]
    if not reports:
        raise RecordingError(
            "No recorded compile was partitioned. `debugtrt why DIR` says how it ended."
        )
    return ListDocument(reports, _partitions_lines)


def _about_split(graph: CompiledGraph) -> dict[str, Any]:
    assert graph.compile.report is not None
    work = graph.work
    return {
        "compile": graph.compile.number,
        **graph.compile.report.to_dict(),
        "multiply_adds": work,
        "tensorrt_work_share": percent(graph.work_in_tensorrt, work) if work else None,
        "savings": [
            {"ops": sorted(op for op, _ in causes), "engines": engines}
            for causes, engines in savings_of(graph)
        ],
    }


def about_work_and_savings(compile_: Compile) -> list[str]:
    return list(_work_and_savings(_about_split(CompiledGraph(compile_, None))))


def _work_and_savings(report: Data) -> Iterator[str]:
    if (share := report["tensorrt_work_share"]) is not None:
        yield f"{share:.4g}% of the {report['multiply_adds']:,} multiply-adds are in TensorRT."
    for saving in report["savings"]:
        together = " together" if saving["ops"][1:] else ""
        ops = " and ".join(saving["ops"])
        yield f"In TensorRT, {ops} would{together} save {saving['engines']} engine(s)."


def _partitions_lines(reports: list[Data]) -> Iterator[Line]:
    for report in reports:
        yield f"compile {report['compile']}", "bold"
        yield from plain(_work_and_savings(report))
        text = partition_text.render(PartitionReport.from_dict(report))
        yield from plain(text.split("\n"))
