"""What `query.kernels` says, shared out among the compiles and the nodes of a report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..query.document import Mention, Phrase, Rows
from ..query.kernels import text
from ..query.kernels.costs import kernels
from ..query.kernels.profiles import Paths
from ..query.model import Compile
from ..query.runs import newest_run
from ..query.trace import descendants
from .precision import precision_sheet
from .tables import Tables

Data = Mapping[str, Any]


def kernels_by_compile(
    compiles: Sequence[Compile], profile: Paths | None
) -> dict[int, Data]:
    """The kernel report of each compile's run. A profile applies only to the newest run."""
    run = newest_run(compiles)
    newest = dict.fromkeys((c.number for c in run), kernels(run, profile))
    older = [compile_ for compile_ in compiles if compile_.number not in newest]
    return newest | dict.fromkeys((c.number for c in older), kernels(older, None))


def kernel_tables(compile_: Compile, report: Data, tables: Tables) -> dict[str, Any]:
    engines = [e for e in report["engines"] if e["compile"] == compile_.number]
    found = [
        {**kernel, "engine": engine["engine"], "number": number, "ids": _ids(kernel)}
        for engine in engines
        for number, kernel in enumerate(engine["kernels"])
    ]
    by_node = _rows_by_node(compile_, engines, found)
    return {
        "kernels": [
            {
                **{key: kernel[key] for key in ("name", "engine", "modules")},
                "label": text.label_of(kernel),
                "nodes": kernel["ids"],
                "link": tables.phrase(Phrase(_mention(key, kernel))),
                "rows": tables.rows(_about(kernel)),
            }
            for key, kernel in enumerate(found)
        ],
        "kernelRows": {node: tables.rows(rows) for node, rows in by_node.items()},
        "precision": precision_sheet(
            compile_,
            report,
            [(_mention(*pair), pair[1]) for pair in enumerate(found)],
            tables,
        ),
        "profile": report["time"] and _profile(compile_, report, found, tables),
    }


def _ids(kernel: Data) -> list[int]:
    return [node["id"] for node in kernel["nodes"] if node["id"] is not None]


def _mention(key: int, kernel: Data) -> Mention:
    label = f"{kernel['number']} {text.label_of(kernel)}"
    return Mention(label, "kernel" if kernel["ids"] else "code", key)


def _about(kernel: Data) -> Rows:
    return [
        ("name", None if kernel["name"] == text.label_of(kernel) else kernel["name"]),
        ("engine", f"{kernel['engine']}, kernel {kernel['number']}"),
        ("precision", kernel["precision"]),
        ("from", text.places_of(kernel)),
        ("time", None if kernel["ms"] is None else text.millis(kernel["ms"])),
    ]


def _rows_by_node(
    compile_: Compile, engines: Sequence[Data], found: Sequence[Data]
) -> dict[int, Rows]:
    """For each node, the kernels that hold it or its descendants, or the reason there are none."""
    holding: defaultdict[int, list[int]] = defaultdict(list)
    for key, kernel in enumerate(found):
        for node in kernel["ids"]:
            holding[node].append(key)
    reasons = {
        engine["engine"]: f"not available: {engine['not_available']}"
        if engine["not_available"]
        else text.IN_NO_KERNEL.format("it")
        for engine in engines
    }
    built = {
        x.node: stage.graph_path for stage in compile_.stages for x in stage.layers
    }

    def row(key: int, family: list[int]) -> tuple[str, str]:
        kernel = found[key]
        others = len(set(kernel["ids"]).difference(family))
        time = "" if kernel["ms"] is None else f", {text.millis(kernel['ms'])}"
        runs_in = f", in {kernel['precision']}" if kernel["precision"] else ""
        shared = f", shared with {others} node(s)" if others else ""
        return "kernel", Phrase(_mention(key, kernel), runs_in, time, shared)

    rows: dict[int, Rows] = {}
    for node in range(len(compile_.history)) if built or holding else ():
        family = descendants(compile_, node)
        if keys := sorted(
            {key for member in family for key in holding.get(member, ())}
        ):
            rows[node] = [row(key, family) for key in keys]
        elif paths := [built[member] for member in family if member in built]:
            rows[node] = [("kernel", reasons.get(paths[0], "not recorded"))]
    return rows


def _profile(
    compile_: Compile, report: Data, found: Sequence[Data], tables: Tables
) -> dict[str, Any]:
    """The rankings of `debugtrt kernels`. A module or line of another compile gets no link."""
    time = report["time"]
    nodes = [node for versions in compile_.history for node in versions]
    lines = {
        (str(n.source), n.source.text or None): n.source for n in nodes if n.source
    }

    def row(times: Sequence[float | None], *words: str | Mention) -> list[Any]:
        total = time["total_ms"]
        cells = [[*text.share_of(ms, total), ms and ms / total] for ms in times]
        return [cells, tables.phrase(Phrase(*words))]

    def of_module(cost: Data) -> list[Any]:
        path = cost["module"]
        kind = "module" if path in tables.text.numbers else "code"
        return row([cost["own_ms"], cost["shared_ms"]], Mention(path, kind, path))

    def of_line(cost: Data) -> list[Any]:
        line = lines.get((cost["line"], cost["code"]))
        place = Mention(cost["line"], "line" if line else "code", line)
        code = Mention(cost["code"] or "", "code")
        return row([cost["own_ms"], cost["shared_ms"]], place, "  ", code)

    timed = [
        (key, kernel) for key, kernel in enumerate(found) if kernel["ms"] is not None
    ]
    timed.sort(key=lambda pair: -pair[1]["ms"])
    is_alone = all(e["compile"] == compile_.number for e in report["engines"])
    rankings = {
        "module": list(map(of_module, text.without_wrappers(time["modules"]))),
        "line": list(map(of_line, time["lines"])),
        "kernel" if is_alone else "kernel of this compile": [
            row([k["ms"]], _mention(key, k), f"  {text.places_of(k)}")
            for key, k in timed
        ],
        "engine": [
            row([ms], name) for ms, name in text.parts_of(report["engines"], time)
        ],
    }
    return {
        "headline": text.total_of(time),
        "note": text.ABOUT_SHARED_TIME,
        "rankings": [
            [[*(["own ms", "shared ms"] if rows[0][0][1:] else ["ms"]), title], rows]
            for title, rows in rankings.items()
            if rows
        ],
    }
