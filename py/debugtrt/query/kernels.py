"""`kernels`: what TensorRT fused and, given a profile, what each kernel took."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .engines import RecordedEngine, engines_of
from .kernel_costs import PlacedEngine, PlacedKernel, kernel_report
from .kernel_names import pair_kernels
from .model import Compile, RecordingError
from .profiles import Paths, Timings, read_profiles

# Steps by which one stream waits for another. They matter only where they were timed.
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
    return kernel_report(placed, timings[0].per_call if timings else None)


def _title(engine: RecordedEngine) -> str:
    return f"{engine.name} of compile {engine.compile.number}"


def _placed(engine: RecordedEngine, timed: list[PlacedKernel] | None) -> PlacedEngine:
    listed = engine.kernels
    if timed is None:
        timed = [PlacedKernel(r.name, r.kind, engine.parts(r)) for r in listed.rows]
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
    """The kernels that ran, and then those of the engine's that the profile lacks."""
    listed = engine.kernels.rows
    pairs = pair_kernels(
        [row.name for row in timings.rows], [row.name for row in listed]
    )
    joined = []
    for place, (row, ms) in enumerate(zip(timings.rows, timings.ms, strict=True)):
        # The profile's own metadata comes first: it is of the very engine that ran.
        known = listed[pairs[place]] if place in pairs and not row.metadata else row
        parts = engine.parts(known)
        matched = place in pairs or bool(parts) or row.kind is not None
        joined.append(
            PlacedKernel(row.name, row.kind or known.kind, parts, ms, matched)
        )
    paired = set(pairs.values())
    others = (row for place, row in enumerate(listed) if place not in paired)
    return joined + [PlacedKernel(r.name, r.kind, engine.parts(r)) for r in others]


def _find_engine(
    timings: Timings, engines: Sequence[RecordedEngine]
) -> tuple[int, list[PlacedKernel]]:
    """The place of the one engine that the profile can be of, and their join."""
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
