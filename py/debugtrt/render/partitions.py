"""The partition report as the page shows it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..format.from_core import Fallback, partition_text
from ..query.document import Mention, Phrase
from ..query.model import Compile
from ..query.overview.wording import where
from ..query.stages import about_work_and_savings
from ..query.trace import reason_for
from .findings import IdsByName
from .tables import Tables


def partition_sheet(
    compile_: Compile, names: IdsByName, tables: Tables
) -> dict[str, Any] | None:
    if (report := compile_.report) is None:
        return None
    by_segment: defaultdict[str, list[Any]] = defaultdict(list)
    by_cause: defaultdict[tuple[str, str], list[Any]] = defaultdict(list)
    for fallback in report.fallbacks:
        number = names.find(fallback.node, compile_.stages[-1], fallback.segment, "")
        node = Mention(fallback.node, "code" if number is None else "node", number)
        by_segment[fallback.segment].append(tables.phrase(Phrase(node, _why(fallback))))
        if not fallback.unpacks:
            by_cause[fallback.op, fallback.reason].append(tables.phrase(Phrase(node)))

    stages = {stage.graph_path: stage for stage in compile_.stages}
    segments = []
    for segment in report.segments:
        stage = stages.get(segment.name)
        size = f"{'up to ' * segment.bytes_vary}{segment.bytes_in or 0:,} bytes"
        remarks = (
            f"{segment.ops} op(s)",
            f"{len(stage.layers)} layer(s)" if stage and stage.layers else None,
            "cached" if stage and stage.cached else None,
            f"takes {size} from earlier segments" if segment.bytes_in else None,
        )
        keys = ("name", "runs_in", "ops", "inputs", "outputs")
        segments.append(
            {
                **{key: getattr(segment, key) for key in keys},
                "stage": stage and stage.index,
                "remark": ", ".join(filter(None, remarks)),
                "fallbacks": by_segment[segment.name],
            }
        )
    share, coverage = partition_text.shares(report)
    planned = "" if compile_.status == "compiled" else "As planned, had it compiled: "
    return {
        "headline": planned + share,
        "coverage": coverage,
        "isSplit": bool(report.fallbacks),
        "notes": [*about_work_and_savings(compile_), *report.notes],
        "advice": list(partition_text.recommendations(report)),
        "segments": segments,
        "causes": [
            [_short(c.op), c.reason, c.splits, c.nodes, by_cause[c.op, c.reason]]
            for c in report.causes
        ],
    }


def _short(op: str) -> str:
    return op.removeprefix("torch.ops.")


def _why(fallback: Fallback) -> str:
    return f" {_short(fallback.op)}: {reason_for(fallback)}, at {where(vars(fallback))}"
