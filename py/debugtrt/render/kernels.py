"""What `query.kernels` says, shared out among the compiles of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..query.kernels.costs import kernels
from ..query.kernels.profiles import Paths
from ..query.kernels.text import (
    ABOUT_SHARED_TIME,
    label_of,
    parts_of,
    total_of,
    without_wrappers,
)
from ..query.model import Compile
from ..query.runs import newest_run


def kernels_by_compile(
    compiles: Sequence[Compile], profile: Paths | None
) -> dict[int, dict[str, Any]]:
    """A profile is of the newest run, as it is for `debugtrt kernels`."""
    run = newest_run(compiles)
    newest = {compile_.number for compile_ in run}
    older = [compile_ for compile_ in compiles if compile_.number not in newest]
    report = kernels(run, profile)
    engines = [*report["engines"], *kernels(older, None)["engines"]]
    time = report["time"] and {
        **report["time"],
        "modules": without_wrappers(report["time"]["modules"]),
        "headline": total_of(report["time"]),
        "parts": list(parts_of(report["engines"], report["time"])),
        "note": ABOUT_SHARED_TIME,
    }
    return {
        c.number: {
            **_tables([e for e in engines if e["compile"] == c.number]),
            "profile": time if c.number in newest else None,
        }
        for c in compiles
    }


def _tables(engines: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def ids(nodes: Sequence[Mapping[str, Any]]) -> list[int]:
        return [node["id"] for node in nodes if node["id"] is not None]

    return {
        "kernels": [
            {
                **kernel,
                "label": label_of(kernel),
                "number": number,
                "engine": engine["engine"],
                "nodes": ids(kernel["nodes"]),
            }
            for engine in engines
            for number, kernel in enumerate(engine["kernels"])
        ],
        "withoutKernels": [
            [e["engine"], e["not_available"]] for e in engines if e["not_available"]
        ],
    }
