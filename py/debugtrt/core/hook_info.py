"""What a graph hook is told about a stage of a compile."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch.fx import GraphModule

if TYPE_CHECKING:
    from .protocols import CompilationSettings


class Phase(str, enum.Enum):
    """The parts of a compile, in order. A phase may have no stage."""

    INPUT = "input"
    PRE_LOWERING = "pre_lowering"
    DECOMPOSITION = "decomposition"
    POST_LOWERING = "post_lowering"
    PARTITION = "partition"
    SUBMODULE = "submodule"
    CONVERSION = "conversion"
    FINALIZE = "finalize"
    COMPILED = "compiled"

    def __str__(self) -> str:
        return self.value


class GraphHookError(Exception):
    """A graph hook failed.

    It does not derive from RuntimeError, which the torch.compile backend would answer by
    running the model eagerly.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphHookInfo:
    """The second argument of a graph hook."""

    #: The part of the compile that the stage belongs to.
    phase: Phase
    #: The name of the pass, step or submodule.
    name: str
    #: The settings of the compile.
    settings: CompilationSettings = field(repr=False)
    #: The path of the submodule that the hook is shown, or "" for the whole graph.
    graph_path: str = ""
    #: For a submodule, "tensorrt" or "torch".
    runs_in: str | None = None
    #: Whether the stage is a lowering pass.
    is_pass: bool = False

    @property
    def title(self) -> str:
        """The stage, as messages name it."""
        return f"{self.phase} {self.name}"


#: Called as `hook(gm, info)`, where `info` is a `GraphHookInfo` or a subclass of it.
GraphHook = Callable[[GraphModule, Any], object]
