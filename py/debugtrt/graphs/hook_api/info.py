"""What a graph hook is told when debugtrt is attached: the fork's fields, and more."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...core.compile_info import CompileInfo
from .deferred import Deferred, deferrable

if TYPE_CHECKING:
    from ...core.protocols import ConversionContext, TorchTensorRTModule
    from ...format.partition_report import PartitionReport


class SignatureChange(str, enum.Enum):
    """How a stage rearranges the graph's inputs or outputs."""

    FUNCTIONALIZED = "functionalized"  # in-place updates become leading outputs
    AUTOGRAD = "autograd"  # the same, and values saved for backward come last
    UNLIFTED = "unlifted"  # weights stop being inputs, and updates stop being outputs
    SYMBOLS_REMOVED = "symbols_removed"  # symbolic sizes stop being inputs
    BUFFERS_LIFTED = "buffers_lifted"  # updated buffers become inputs and last outputs
    BUFFERS_INLINED = "buffers_inlined"  # those buffers stop being inputs
    UPDATES_HIDDEN = "updates_hidden"  # their updates stop being outputs
    COMPLEX_RESTORED = "complex_restored"  # pairs of reals are complex numbers again

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphHookInfo(CompileInfo):
    """The second argument of a graph hook. Keeping it keeps no graph or weight alive."""

    #: The example inputs or `Input` specs of the graph.
    inputs: Sequence[Any] = deferrable(())
    #: The runtime module of the engine, for as long as something else holds it.
    engine: TorchTensorRTModule | None = deferrable(None)
    #: In the phases `partition` and `compiled`, the report, built when first read.
    report: PartitionReport | None = deferrable(None)
    #: Whether `skip_passes` switched the pass off.
    skipped: bool = False
    #: While parameters, buffers and constants are placeholders: their tensors, by name.
    weights: Mapping[str, Any] = deferrable(Deferred(dict))
    #: One list for the whole compile, where hooks may leave plain data for each other.
    findings: list[dict[str, Any]] = field(default_factory=list)
    #: Whether the stage is meant to change dtypes, as autocast is.
    changes_precision: bool = False
    #: How the stage may rearrange the graph's inputs or outputs.
    changes_signature: SignatureChange | None = None

    # The remaining fields are None once the hooks of the event have returned.

    #: After a build, the complete network with its weights.
    context: ConversionContext | None = deferrable(None)
    #: After a build, the serialized engine. Reading it may copy it.
    plan: bytes | None = deferrable(None)
    #: The `debugtrt.Network` of the graph, if the event is about one engine.
    network: Any = deferrable(None)
    #: The options of the compile call that this release does nothing with.
    ignored_options: Any = deferrable(None)

    def __repr__(self) -> str:
        shown = ("compile_id", "index", "name", "graph_path", "changed", "error")
        fields = ", ".join(f"{key}={getattr(self, key)!r}" for key in shown)
        return f"GraphHookInfo(phase={self.phase.value!r}, {fields})"
