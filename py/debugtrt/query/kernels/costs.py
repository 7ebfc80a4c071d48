"""`kernels`: what TensorRT fused and, given a profile, the time of each module and line."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ...format.from_core import SourceLine
from ...format.kernels import KernelRow
from ..model import Compile, RecordingError
from .engines import KernelPart, RecordedEngine, engines_of, pair_kernels
from .precision import precision_of_work
from .profiles import Paths, Timings, read_profiles

Place = TypeVar("Place", bound=Hashable)


@dataclass(frozen=True)
class PlacedKernel:
    name: str
    kind: str | None
    parts: list[KernelPart]
    ms: float | None = None
    #: False for a row of a profile that matches no kernel in the recording.
    matched: bool = True
    precision: str | None = None

    def to_dict(self) -> dict[str, Any]:
        modules = (part.module for part in self.parts if part.module is not None)
        lines = (str(part.source) for part in self.parts if part.source)
        return {
            "name": self.name,
            "kind": self.kind,
            "precision": self.precision,
            "ms": self.ms,
            "matched": self.matched,
            "modules": list(dict.fromkeys(modules)),
            "lines": list(dict.fromkeys(lines)),
            "nodes": [part.to_dict() for part in self.parts],
        }


@dataclass(frozen=True)
class PlacedEngine:
    compile: int | None
    engine: str
    kernels: list[PlacedKernel]
    runs_in: str = "tensorrt"
    read_from: str | None = None
    not_available: str | None = None
    #: The nodes that have layers, and that no kernel names.
    in_no_kernel: Sequence[KernelPart] = ()

    def to_dict(self) -> dict[str, Any]:
        times = [kernel.ms for kernel in self.kernels if kernel.ms is not None]
        return {
            **vars(self),
            "ms": sum(times) if times else None,
            "kernels": [kernel.to_dict() for kernel in self.kernels],
            "in_no_kernel": [part.to_dict() for part in self.in_no_kernel],
        }


def kernel_report(
    engines: Sequence[PlacedEngine], per_call: bool | None
) -> dict[str, Any]:
    """What `Recording.kernels` returns. `per_call` is None if nothing was timed."""
    kernels = [kernel for engine in engines for kernel in engine.kernels]
    timed = [kernel for kernel in kernels if kernel.ms is not None]
    report = {"engines": [engine.to_dict() for engine in engines], "time": None}
    if per_call is None:
        return report
    modules = _costs(timed, _enclosing_modules)
    lines = _costs(timed, _line)
    time = {
        "per_call": per_call,
        "total_ms": _sum(timed),
        "no_origin_ms": _sum([k for k in timed if k.matched and not k.parts]),
        "unmatched_ms": _sum([k for k in timed if not k.matched]),
        "modules": [{"module": module, **cost} for module, cost in modules],
        "lines": [
            {"line": str(x), "code": x.text or None, **cost} for x, cost in lines
        ],
    }
    return {**report, "time": time}


def _sum(kernels: Sequence[PlacedKernel]) -> float:
    return sum(kernel.ms or 0.0 for kernel in kernels)


def _enclosing_modules(part: KernelPart) -> Iterator[str]:
    if part.module is not None:
        names = part.module.split(".") if part.module else []
        yield from (".".join(names[:depth]) for depth in range(len(names) + 1))


def _line(part: KernelPart) -> Iterator[SourceLine]:
    if part.source:
        yield part.source


def _costs(
    kernels: Sequence[PlacedKernel], places_of: Callable[[KernelPart], Iterator[Place]]
) -> list[tuple[Place, dict[str, Any]]]:
    """The time of each module or line, the costliest first.

    A kernel counts as a place's own time if all of its nodes are in that place. Otherwise each
    of its places gets its whole time as shared time, since how it divides is unknown.
    """
    costs: dict[Place, dict[str, Any]] = {}
    for kernel in kernels:
        each = [list(places_of(part)) for part in kernel.parts]
        everywhere = set.intersection(*map(set, each)) if each else set()
        for place in dict.fromkeys(place for places in each for place in places):
            cost = costs.setdefault(place, {"own_ms": 0, "shared_ms": 0, "kernels": 0})
            cost["own_ms" if place in everywhere else "shared_ms"] += kernel.ms
            cost["kernels"] += 1

    def rank(item: tuple[Place, dict[str, Any]]) -> tuple[float, float]:
        return -(item[1]["own_ms"] + item[1]["shared_ms"]), -item[1]["own_ms"]

    return sorted(costs.items(), key=rank)


# Steps by which one stream waits for another. They are shown only if they were timed.
_WAITING = ("signal", "wait")


def kernels(compiles: Sequence[Compile], profile: Paths | None) -> dict[str, Any]:
    engines = [engine for compile_ in compiles for engine in engines_of(compile_)]
    timings = read_profiles(profile) if profile else []
    timed: dict[int, list[PlacedKernel]] = {}
    for each in (t for t in timings if t.runs_in == "tensorrt"):
        place, joined = _find_engine(each, engines)
        if place in timed:
            raise RecordingError(
                f"{each.file} is a second profile of {_title(engines[place])}. "
                "Give one for each engine."
            )
        timed[place] = joined
    placed = [_placed(engine, timed.get(place)) for place, engine in enumerate(engines)]
    if timed:
        compile_ = engines[next(iter(timed))].compile
        placed += [_segment(t, compile_) for t in timings if t.runs_in == "torch"]
    report = kernel_report(placed, timings[0].per_call if timings else None)
    return {**report, "precision": precision_of_work(engines)}


def _untimed(row: KernelRow, engine: RecordedEngine) -> PlacedKernel:
    return PlacedKernel(row.name, row.kind, engine.parts(row), precision=row.precision)


def _title(engine: RecordedEngine) -> str:
    return f"{engine.name} of compile {engine.compile.number}"


def _placed(engine: RecordedEngine, timed: list[PlacedKernel] | None) -> PlacedEngine:
    listed = engine.kernels
    if timed is None:
        timed = [_untimed(r, engine) for r in listed.rows]
    shown = [k for k in timed if k.kind not in _WAITING or k.ms is not None]
    named = {part.id for kernel in shown for part in kernel.parts}
    return PlacedEngine(
        engine.compile.number,
        engine.name,
        shown,
        read_from=listed.read_from,
        not_available=listed.not_available,
        in_no_kernel=[p for p in engine.converted() if shown and p.id not in named],
    )


def _segment(timings: Timings, compile_: Compile) -> PlacedEngine:
    """What PyTorch ran, which only `debugtrt.profile` times."""
    name = timings.engine or ""
    whole = RecordedEngine(compile_, compile_.stages[-1], name)
    ops = [
        PlacedKernel(row.name, row.kind, whole.parts(row), ms)
        for row, ms in zip(timings.rows, timings.ms, strict=True)
    ]
    return PlacedEngine(compile_.number, name, ops, runs_in="torch")


def _join(timings: Timings, engine: RecordedEngine) -> list[PlacedKernel]:
    """The kernels that ran, followed by the engine's kernels that the profile lacks."""
    listed = engine.kernels.rows
    pairs = pair_kernels(
        [row.name for row in timings.rows], [row.name for row in listed]
    )
    joined = []
    for place, (row, ms) in enumerate(zip(timings.rows, timings.ms, strict=True)):
        # Prefer the profile's own metadata, since it comes from the very engine that ran.
        known = listed[pairs[place]] if place in pairs and not row.metadata else row
        parts = engine.parts(known)
        matched = place in pairs or bool(parts) or row.kind is not None
        joined.append(
            PlacedKernel(
                row.name,
                row.kind or known.kind,
                parts,
                ms,
                matched,
                row.precision or known.precision,
            )
        )
    paired = set(pairs.values())
    others = (row for place, row in enumerate(listed) if place not in paired)
    return joined + [_untimed(r, engine) for r in others]


def _find_engine(
    timings: Timings, engines: Sequence[RecordedEngine]
) -> tuple[int, list[PlacedKernel]]:
    """The index of the one engine that the profile fits, and that engine's timed kernels."""
    named = [n for n, engine in enumerate(engines) if engine.name == timings.engine]
    fitting: dict[int, list[PlacedKernel]] = {}
    scores: dict[int, int] = {}
    objection = "the recording has no engine"
    for place in named or range(len(engines)):
        engine = engines[place]
        if foreign := next(filter(engine.is_foreign, timings.rows), None):
            objection = f"its kernel {foreign.name[:200]} is not in {_title(engine)}"
            continue
        joined = _join(timings, engine)
        ran = joined[: len(timings.rows)]
        if _is_evident(timings, engine, joined):
            fitting[place], scores[place] = joined, sum(bool(k.parts) for k in ran)
        else:
            objection = f"its kernels are not those of {_title(engine)}"
    best = [place for place in fitting if scores[place] == max(scores.values())]
    if not best:
        raise RecordingError(
            f"{timings.file} is not a profile of this recording: {objection}. Profile "
            "the same model with debugtrt imported, which names its layers. --compile N "
            "picks a compile of an earlier run."
        )
    if best[1:]:
        titles = ", ".join(_title(engines[place]) for place in best)
        raise RecordingError(
            f"{timings.file} could be a profile of any of {titles}. Pick a compile with "
            "--compile N, and an engine by putting its name in the file's."
        )
    return best[0], fitting[best[0]]


def _is_evident(
    timings: Timings, engine: RecordedEngine, joined: Sequence[PlacedKernel]
) -> bool:
    """Whether a kernel names one of the engine's nodes, or both have the same kernels.

    A few names in common prove nothing: most engines have a `__myl_Move`.
    """
    if any(map(engine.parts, timings.rows)):
        return True
    ran, others = joined[: len(timings.rows)], joined[len(timings.rows) :]
    matched = sum(kernel.matched for kernel in ran)
    lacking = any(kernel.parts for kernel in others)
    return bool(engine.kernels.rows) and 2 * matched > len(ran) and not lacking
