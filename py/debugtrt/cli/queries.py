"""`stages`, `show`, `diff`, `why` and `partitions`. None of them imports torch."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from ..format.from_core import PartitionReport, render_partition_report
from ..format.nodes import node_line
from ..query.reader import load
from .terminal import print_json, say, say_answer, say_lines


def add_commands(commands: Any) -> None:
    def query(name: str, command: Any, summary: str) -> Any:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.add_argument("directory", metavar="DIR", help="a recording")
        parser.add_argument(
            "--compile", type=int, metavar="N", help="a compile's number"
        )
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.set_defaults(command=command)
        return parser

    stage = {"metavar": "STAGE", "help": "an index or a name"}
    query("stages", stages, "list the stages of each compile")
    query("show", show, "print the graph after a stage").add_argument("stage", **stage)
    parser = query("diff", diff, "print what a stage changed, or how two differ")
    parser.add_argument("stage", **stage)
    parser.add_argument("other", nargs="?", **stage)
    query("why", why, "say where a node, layer or error came from").add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="a node, layer, module, op, file.py:LINE or message; - reads it from "
        "standard input; leave it out to explain the failure",
    )
    query("partitions", partitions, "say what runs in TensorRT, what does not, and why")


def stages(arguments: argparse.Namespace) -> None:
    compiles = load(arguments.directory).stages(arguments.compile)
    if arguments.json:
        return print_json(compiles)
    for found in compiles:
        rank = f", rank {found['rank']}" if found["rank"] else ""
        facts = f"started {found['started'][:19]} UTC, {found['gpu'] or 'no GPU'}{rank}"
        say(f"compile {found['compile']}: {found['status']} ({facts})", "bold")
        if found["title"]:
            say(f"      {found['title']}")
        if found["graph_break"]:
            say(f"      ends in a graph break at {found['graph_break']}", "yellow")
        width = max((len(_title(stage)) for stage in found["stages"]), default=0)
        for stage in found["stages"]:
            _print_stage(stage, width)
        if running := found["running"]:
            line = f"{running['index']:>4}  {running['phase']:<13}  {_title(running)}"
            say(f"{line}  was running when the recording ends", "red")


def _title(stage: dict[str, Any]) -> str:
    path, name = stage["graph_path"], stage["name"]
    return str(name if path in ("", name) else f"{name} in {path}")


def _print_stage(stage: dict[str, Any], width: int) -> None:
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
    say((line + " ".join(map(str, remarks))).rstrip(), style)
    for finding in stage["findings"]:
        say(f"        {finding.get('message', finding)}", "yellow")


def _node_line(node: dict[str, Any]) -> str:
    value = f": {node['value']}" if node["value"] else ""
    statement = f"%{node['name']}{value} = {node['call']}"
    return node_line(statement, node["module"], node["source"])


def show(arguments: argparse.Namespace) -> None:
    shown = load(arguments.directory).show(arguments.stage, arguments.compile)
    if arguments.json:
        return print_json(shown)
    title = f"compile {shown['compile']}, stage {shown['index']}: {shown['phase']}"
    graphs = {f"{title} {_title(shown)}": shown["nodes"], **shown["subgraphs"]}
    for heading, nodes in graphs.items():
        say(heading, "bold")
        for node in nodes:
            say(
                f"  {_node_line(node)}",
                None if node["op"].startswith("call_") else "dim",
            )


def diff(arguments: argparse.Namespace) -> None:
    recording = load(arguments.directory)
    delta = recording.diff(arguments.stage, arguments.other, arguments.compile)
    if arguments.json:
        return print_json(delta)
    found = recording.compile(delta["compile"])
    before = "nothing" if delta["before"] is None else found.stages[delta["before"]]
    counts = ", ".join(
        f"{len(delta[key])} {key}" for key in ("created", "erased", "edited")
    )
    say(
        f"compile {found.number}, {before} to {found.stages[delta['after']]}: {counts}",
        "bold",
    )
    for node in delta["erased"]:
        say(f"- {_node_line(node)}", "red")
    for node in delta["created"]:
        say(f"+ {_node_line(node)}", "green")
    for edit in delta["edited"]:
        say(f"~ {_node_line(edit['after'])}", "yellow")
        say(f"    was {_node_line(edit['before'])}", "dim")


def why(arguments: argparse.Namespace) -> None:
    recording = load(arguments.directory)
    name = sys.stdin.read() if arguments.name == "-" else arguments.name
    answer = recording.why(name, arguments.compile)
    if arguments.json:
        return print_json(answer.to_dict())
    say_answer(answer.text, "bold")


def partitions(arguments: argparse.Namespace) -> None:
    reports = load(arguments.directory).partitions(arguments.compile)
    if arguments.json:
        return print_json(reports)
    for report in reports:
        say(f"compile {report.pop('compile')}", "bold")
        say_lines(render_partition_report(PartitionReport.from_dict(report)))
