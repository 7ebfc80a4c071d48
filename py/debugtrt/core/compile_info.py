"""What a graph hook is told about a stage's place in its compile, and about its outcome."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .hook_info import GraphHookInfo


@dataclass(frozen=True)
class Layer:
    """A TensorRT layer. A shape is None where it is not known, and -1 is a dynamic size."""

    name: str
    type: str
    shapes: tuple[tuple[int, ...] | None, ...]
    dtypes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class CompileInfo(GraphHookInfo):
    """The second argument of a graph hook, in a compile or a refit."""

    #: Distinct for each compile, and for each graph after a graph break.
    compile_id: int
    #: 0, 1, 2 ... within the compile. Unlike the name, it is unique.
    index: int
    #: Whether nodes, targets, arguments, shapes or dtypes changed.
    changed: bool = False
    #: Seconds in the stage, hooks not counted.
    elapsed: float = 0.0
    #: The exception, if the stage failed. The hook then gets the graph as it stood.
    error: BaseException | None = None
    #: The example inputs or `Input` specs of the whole graph, or of an engine.
    inputs: Sequence[Any] = field(default=(), repr=False)
    #: Whether the stage builds, finds or refits an engine.
    is_build: bool = False
    #: Whether it refits an engine.
    is_refit: bool = False
    #: For a build, each node's layers, up to any failure. None for a refit, and for a
    #: cached engine.
    layers: Mapping[str, tuple[Layer, ...]] | None = field(default=None, repr=False)
    #: For a build, TensorRT's warnings and errors, as (severity, text).
    messages: tuple[tuple[str, str], ...] = ()

    @property
    def title(self) -> str:
        return f"stage {self.index} ({super().title})"
