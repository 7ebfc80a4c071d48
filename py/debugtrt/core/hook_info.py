"""What a graph hook is told about a stage of a compile."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch.fx import GraphModule

from .deferred import Deferred, deferrable

if TYPE_CHECKING:
    from .partitions import PartitionReport
    from .protocols import CompilationSettings, ConversionContext, TorchTensorRTModule


class Phase(str, enum.Enum):
    """The parts of a compile, in order."""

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


class SignatureChange(str, enum.Enum):
    """How a stage rearranges the graph's inputs or outputs."""

    FUNCTIONALIZED = "functionalized"  # in-place updates become leading outputs
    AUTOGRAD = "autograd"  # the same, and values saved for backward come last
    UNLIFTED = "unlifted"  # weights stop being inputs, and updates being outputs
    SYMBOLS_REMOVED = "symbols_removed"  # symbolic sizes stop being inputs
    BUFFERS_LIFTED = "buffers_lifted"  # updated buffers become inputs and last outputs
    BUFFERS_INLINED = "buffers_inlined"  # those buffers stop being inputs
    UPDATES_HIDDEN = "updates_hidden"  # their updates stop being outputs
    COMPLEX_RESTORED = "complex_restored"  # pairs of reals are complex numbers again

    def __str__(self) -> str:
        return self.value


class GraphHookError(Exception):
    """A graph hook failed.

    It does not derive from RuntimeError, which the torch.compile backend would answer by
    running the model eagerly.
    """


@dataclass(frozen=True)
class Layer:
    """A TensorRT layer. A shape is None where it is not known, and -1 is a dynamic size."""

    name: str
    type: str
    shapes: tuple[tuple[int, ...] | None, ...]
    dtypes: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class GraphHookInfo:
    """The second argument of a graph hook. Keeping it keeps no graph or weight alive."""

    #: Distinct for each compile, and for each graph after a graph break.
    compile_id: int
    #: 0, 1, 2 ... within the compile. Names repeat; this is the key.
    index: int
    #: The part of the compile that the stage belongs to.
    phase: Phase
    #: The name of the pass, step or submodule.
    name: str
    #: The path of the submodule that the hook is shown, or "".
    graph_path: str = ""
    #: Whether nodes, targets, arguments, shapes or dtypes changed.
    changed: bool = False
    #: Seconds in the stage, hooks not counted.
    elapsed: float = 0.0
    #: For a submodule, "tensorrt" or "torch".
    runs_in: str | None = None
    #: Each node's layers after a build, or until it failed. None on a cache hit.
    layers: Mapping[str, tuple[Layer, ...]] | None = None
    #: The runtime module of the engine, for as long as something else holds it.
    engine: TorchTensorRTModule | None = deferrable(None)
    #: In the phases `partition` and `compiled`, the report, built when first read.
    report: PartitionReport | None = deferrable(None)
    #: The example inputs or `Input` specs of the graph.
    inputs: Sequence[Any] = deferrable(())
    #: Whether an extension switched the pass off.
    skipped: bool = False
    #: The exception, if the stage failed. The graph is then as it stood.
    error: BaseException | None = None
    #: The settings of the compile.
    settings: CompilationSettings = deferrable(None)
    #: While parameters, buffers and constants are placeholders: their tensors, by name.
    weights: Mapping[str, Any] = deferrable(Deferred(dict))
    #: TensorRT's warnings and errors during a build, as (severity, text).
    messages: tuple[tuple[str, str], ...] = ()
    #: One list for the whole compile, where hooks may leave plain data for each other.
    findings: list[dict[str, Any]] = field(default_factory=list)
    #: Whether the stage is a lowering pass.
    is_pass: bool = False
    #: Whether the stage is meant to change dtypes, as autocast is.
    changes_precision: bool = False
    #: How the stage may rearrange the graph's inputs or outputs.
    changes_signature: SignatureChange | None = None
    #: Whether the stage builds, finds or refits an engine.
    is_build: bool = False
    #: Whether it refits one.
    is_refit: bool = False
    #: The complete network with its weights, until the hooks of its build have returned.
    context: ConversionContext | None = deferrable(None)
    #: The serialized engine, for just as long. Reading it may copy it.
    plan: bytes | None = deferrable(None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """An attribute that `extensions.add_attribute` added."""

    def __repr__(self) -> str:
        shown = ("compile_id", "index", "name", "graph_path", "changed", "error")
        fields = ", ".join(f"{key}={getattr(self, key)!r}" for key in shown)
        return f"GraphHookInfo(phase={self.phase.value!r}, {fields})"


GraphHook = Callable[[GraphModule, GraphHookInfo], object]
