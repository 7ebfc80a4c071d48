"""The partition report as text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from .partitions import Advice, Fallback, PartitionReport, Segment
from .text import printable


def render(report: PartitionReport) -> str:
    sections = (_summary, _causes, _structure, _figures, _settings)
    texts = ("\n".join(map(printable, section(report))) for section in sections)
    return "\n\n".join(text for text in texts if text) + "\n"


def _summary(report: PartitionReport) -> Iterator[str]:
    yield f"{' Dry-Run Results for Graph ':+^88}"
    yield ""
    yield from shares(report)
    for note in report.notes:
        yield f"Note: {note}"


def shares(report: PartitionReport) -> Iterator[str]:
    yield (
        f"{report.tensorrt_share}% of the operators run in TensorRT: "
        f"{report.tensorrt_ops} of {report.total_ops}, in {report.engines} TRT engine(s)."
    )
    # Scripts parse this sentence.
    yield (
        f"The graph consists of {report.total_ops} Total Operators, of which "
        f"{report.supported_ops} operators are supported, {report.coverage}% coverage"
    )


def _causes(report: PartitionReport) -> Iterator[str]:
    if report.causes:
        yield "Left to PyTorch, by the number of splits between engines that they are in:"
    members: defaultdict[tuple[str, str], list[Fallback]] = defaultdict(list)
    for fallback in report.fallbacks:
        if not fallback.unpacks:
            members[fallback.op, fallback.reason].append(fallback)
    for cause in report.causes:
        count = f"{cause.nodes}{_and_getitems(cause.getitems)}"
        yield f"  {cause.op}: {count}   {cause.reason}, {cause.splits} split(s)"
        for node in members[cause.op, cause.reason]:
            parts = (
                node.node,
                node.source or "source unknown",
                f"in module {node.module}" if node.module else None,
            )
            yield "    " + "   ".join(part for part in parts if part)
            if node.detail:
                yield f"      {node.detail}"


def _and_getitems(count: int) -> str:
    return f" (with {count} getitem)" if count else ""


def _structure(report: PartitionReport) -> Iterator[str]:
    torch_ops: defaultdict[str, Counter[str]] = defaultdict(Counter)
    getitems: Counter[str] = Counter()
    for fallback in report.fallbacks:
        if fallback.unpacks:
            getitems[fallback.segment] += 1
        else:
            torch_ops[fallback.segment][fallback.op.removeprefix("torch.ops.")] += 1

    yield "Graph Structure:"
    yield f"  Inputs: {_values(report.inputs)}"
    numbers: Counter[str] = Counter()
    for segment in report.segments:
        if numbers:
            yield f"    -- split: {_crossing(segment)} --"
        numbers[segment.runs_in] += 1
        engine = segment.runs_in == "tensorrt"
        title, kind = (
            ("TRT Engine", "Engine") if engine else ("Torch Segment", "Segment")
        )
        yield f"    {title} #{numbers[segment.runs_in]} - Submodule name: {segment.name}"
        yield f"      {kind} Inputs: {_values(segment.inputs)}"
        yield f"      Number of Operators in {kind}: {segment.ops}"
        if not engine:
            ops = (f"{op} x{count}" for op, count in torch_ops[segment.name].items())
            yield f"      Operators: {', '.join(ops)}{_and_getitems(getitems[segment.name])}"
        yield f"      {kind} Outputs: {_values(segment.outputs)}"
    yield f"  Outputs: {report.outputs}"


def _crossing(segment: Segment) -> str:
    if segment.bytes_in is None:
        return "size not known"
    return f"{'up to ' if segment.bytes_vary else ''}{segment.bytes_in:,} bytes cross"


def _values(values: list[str]) -> str:
    return ", ".join(values) or "none"


def _figures(report: PartitionReport) -> Iterator[str]:
    sizes = [s.ops for s in report.segments if s.runs_in == "tensorrt"]
    if sizes:
        average = round(sum(sizes) / len(sizes), 2)
        yield f"Average Number of Operators per TRT Engine: {average}"
        yield f"Most Operators in a TRT Engine: {max(sizes)}"
    if sizes and report.advice:
        yield ""
    yield from recommendations(report)


def recommendations(report: PartitionReport) -> Iterator[str]:
    if not report.advice:
        return
    if all(advice.present for advice in report.advice):
        yield f"min_block_size={report.min_block_size} (present): no other value does better."
        return
    yield "Recommendations:"
    now = Advice(report.min_block_size, report.engines, report.tensorrt_share, True)
    for advice in sorted({now, *report.advice}, key=lambda a: -a.min_block_size):
        mark = " (present)" if advice.present else ""
        yield (
            f"  min_block_size={advice.min_block_size}{mark} gives {advice.engines} TRT "
            f"engine(s), which run {advice.coverage}% of the operators"
        )


def _settings(report: PartitionReport) -> Iterator[str]:
    changed = [setting for setting in report.settings if not setting.default]
    yield f"Settings that are not the default:{'' if changed else ' none'}"
    width = max((len(setting.name) for setting in changed), default=0)
    for setting in changed:
        yield f"  {setting.name:<{width}}  {setting.value}"
