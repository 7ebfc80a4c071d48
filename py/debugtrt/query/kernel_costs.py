"""Kernels as plain data, and their times added up by module and by line."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..format.from_core import SourceLine
from .engines import KernelPart

Place = TypeVar("Place", bound=Hashable)


@dataclass(frozen=True)
class PlacedKernel:
    name: str
    kind: str | None
    parts: list[KernelPart]
    ms: float | None = None
    #: False for a row of a profile that nothing in the recording answers to.
    matched: bool = True

    def to_dict(self) -> dict[str, Any]:
        modules = (part.module for part in self.parts if part.module is not None)
        lines = (str(part.source) for part in self.parts if part.source)
        return {
            "name": self.name,
            "kind": self.kind,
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
    """The costliest first. A kernel is a place's own if all of its nodes are in that place.

    Otherwise its whole time is shared time of each place, since how it divides is unknown.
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
