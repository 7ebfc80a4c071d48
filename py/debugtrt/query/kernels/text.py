"""The text of `debugtrt kernels`, and of what `debugtrt.profile` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from ...format.lists import IN_JSON, and_more, at_most
from ..document import DictDocument, Line, plain
from ..overview.wording import where

Data = Mapping[str, Any]

ABOUT_SHARED_TIME = (
    "Shared time is in kernels that also hold other modules or lines. "
    "Each of them shows all of it."
)
IN_NO_KERNEL = "Optimized away, or in a kernel that does not name {}"
_TOP = 12  # rows in a ranking
_NAME_WIDTH = 36
_SOURCES = {
    "inspector": "from the engine inspector",
    "plan": "from the TensorRT-RTX plan",
    "names": "by name only; compile with debug=True for the origins of all",
}


def kernel_lines(report: Data) -> Iterator[Line]:
    engines = report["engines"]
    if not engines:
        yield "There is no engine. `debugtrt summary` says why.", None
    elif report["time"] is None:
        yield from plain(_listing(engines[0]))
        for engine in engines[1:]:
            yield from plain(["", *_listing(engine)])
    else:
        yield from plain(_rankings(engines, report["time"]))
    if work := report.get("precision"):
        yield from plain(["", by_precision(work)])
        if wider := work["run_wider"]:
            yield f"{len(wider)} layer(s) are quantized, and run wider:", "yellow"
            rows = (f"  {layer['node']}: {why_wider(layer)}" for layer in wider)
            yield from plain(at_most(rows, 4 * _TOP, IN_JSON))


def by_precision(work: Data) -> str:
    shares = (f"{share:.3g}% {name}" for name, share in work["shares"].items())
    return f"Of {work['multiply_adds']:,} multiply-adds: {', '.join(shares)}."


def why_wider(layer: Data) -> str:
    operands = " and ".join(value or "unknown" for value in layer["operands"])
    because = (
        f"because {layer['reason']}"
        if layer["reason"]
        else f"as TensorRT chose for its operands {operands}"
    )
    runs = layer["precision"].removeprefix("in ")
    return f"runs in {runs} and not in {layer['quantized_to']}, {because}. At {where(dict(layer))}"


def render_kernels(report: Data) -> str:
    return DictDocument(report, kernel_lines).text


def _heading(engine: Data) -> str:
    number = "" if engine["compile"] is None else f"compile {engine['compile']}, "
    return f"{number}{engine['engine'] or 'the top graph'}"


def _listing(engine: Data) -> Iterator[str]:
    if engine["not_available"]:
        yield f"{_heading(engine)}: kernels not available: {engine['not_available']}"
        return
    source = _SOURCES.get(engine["read_from"], "")
    yield f"{_heading(engine)}: {len(engine['kernels'])} kernel(s), {source}"
    for number, kernel in enumerate(engine["kernels"]):
        yield f"{number:>5}  {_describe(kernel)}"
    if ops := Counter(node["op"] for node in engine["in_no_kernel"]):
        counts = ", ".join(f"{count} {op}" for op, count in ops.most_common())
        yield f"  {IN_NO_KERNEL.format('them')}: {counts}"


def label_of(kernel: Data) -> str:
    """The kernel's name, or its kind if the name only repeats the nodes shown beside it."""
    is_quoting = "]-[" in kernel["name"] and kernel["kind"] and kernel["nodes"]
    return str(kernel["kind" if is_quoting else "name"])


def millis(ms: float) -> str:
    return f"{ms:.3f} ms"


def share_of(ms: float | None, total: float) -> tuple[str, str]:
    """The two cells of a ranking: milliseconds, and their part of the total."""
    return (f"{ms:.3f}", f"{ms / total:.0%}") if ms else ("-", "")


def places_of(kernel: Data) -> str:
    places = _modules(kernel["modules"]), _lines(kernel["lines"])
    return "  ".join(filter(None, places)) or "origin unknown"


def total_of(time: Data) -> str:
    unit = "for each call" if time["per_call"] else "in all calls together"
    return f"{millis(time['total_ms'])} {unit}"


def parts_of(engines: Sequence[Data], time: Data) -> Iterator[tuple[float | None, str]]:
    """The time of each engine, and then how much of that time has no known origin."""
    for engine in engines:
        runs_in = " (PyTorch)" if engine["runs_in"] == "torch" else ""
        untimed = ": not in the profile" if engine["ms"] is None else ""
        yield engine["ms"], f"{_heading(engine)}{runs_in}{untimed}"
    if time["no_origin_ms"]:
        yield time["no_origin_ms"], "of it in kernels of unknown origin"
    if time["unmatched_ms"]:
        yield time["unmatched_ms"], "of it in kernels that are not in the recording"


def _describe(kernel: Data) -> str:
    return f"{kernel['precision'] or '':<8}  {_name_and_origin(kernel)}"


def _name_and_origin(kernel: Data) -> str:
    name = label_of(kernel)
    if not kernel["nodes"]:
        origin = "origin unknown" if kernel["matched"] else "not in the recording"
        kind = (
            f" ({kernel['kind']})"
            if name.startswith("__mye") and kernel["kind"]
            else ""
        )
        return f"{name + kind:<{_NAME_WIDTH}}  {origin}"
    if len(name) > _NAME_WIDTH:
        name = f"{name[: _NAME_WIDTH - 3]}..."
    return f"{name:<{_NAME_WIDTH}}  {places_of(kernel)}"


def _modules(paths: Sequence[str]) -> str:
    """`layer1.0 (conv1, bn1)`: the module that holds them all, and those inside it."""
    split = [path.split(".") for path in paths]
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*split, strict=False))
    outer = [names[0] for names in levels]
    if not outer or len(paths) == 1:
        return ", ".join(path or "(model)" for path in paths)
    inner = (".".join(names[len(outer) :]) for names in split)
    return f"{'.'.join(outer)} ({', '.join(filter(None, inner))})"


def _lines(lines: Sequence[str]) -> str:
    """Join source lines by file, as in `model.py:10,11`."""
    files: dict[str, list[int]] = {}
    for line in lines:
        file, _, number = line.rpartition(":")
        files.setdefault(file, []).append(int(number))
    return " ".join(f"{f}:{','.join(map(str, sorted(n)))}" for f, n in files.items())


def _rankings(engines: Sequence[Data], time: Data) -> Iterator[str]:
    total = time["total_ms"]

    def share(ms: float | None) -> str:
        return "{:>9} {:>4}".format(*share_of(ms, total))

    yield total_of(time)
    yield from (f"{share(ms)}  {name}" for ms, name in parts_of(engines, time))

    modules = [(row, row["module"]) for row in without_wrappers(time["modules"])]
    lines = [(row, f"{row['line']}  {row['code'] or ''}") for row in time["lines"]]
    for title, rows in (("module", modules), ("line", lines)):
        if rows:
            yield ""
            yield f"{'own ms':>9}      {'shared ms':>9}       {title}"
        for row, place in rows[:_TOP]:
            yield f"{share(row['own_ms'])} {share(row['shared_ms'])}  {place}".rstrip()
        yield from _rest(rows)

    timed = [k for engine in engines for k in engine["kernels"] if k["ms"] is not None]
    timed.sort(key=lambda kernel: -kernel["ms"])
    yield ""
    yield f"{'ms':>9}       kernel"
    for kernel in timed[:_TOP]:
        yield f"{share(kernel['ms'])}  {_describe(kernel)}"
    yield from _rest(timed)
    yield ""
    yield ABOUT_SHARED_TIME


def without_wrappers(modules: Sequence[Data]) -> list[Data]:
    """Leave out the model, and any module whose time is all that of one child."""

    def cost(row: Data) -> tuple[float, float]:
        return row["own_ms"], row["shared_ms"]

    children = {(row["module"].rpartition(".")[0], cost(row)) for row in modules}
    return [
        r for r in modules if r["module"] and (r["module"], cost(r)) not in children
    ]


def _rest(rows: Sequence[object]) -> Iterator[str]:
    if rows[_TOP:]:
        yield f"{'':>16}{and_more(len(rows) - _TOP, IN_JSON)}"
