"""The hook interface, as the package and its tools use it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from ._attach import require_attached
from ._dynamo_watch import TraceAttempt, current_attempt, note_compile
from ._early_failures import EarlyFailure, watch_export
from ._extensions import (
    add_process_hooks,
    check_pass_names,
    in_hook,
    lowering_passes,
    skip_passes_in_process,
    skipping,
)
from .core import origin
from .core.converted import ConvertedNode, nested_graphs
from .core.explanation import NOTE_TITLE, add_note
from .core.failure import (
    Blame,
    blame,
    engine_edges,
    first_line,
    identities,
    nodes_by_name,
    note_for,
    tensorrt_errors,
    titled,
)
from .core.hook_blocks import using_hooks
from .core.hook_info import (
    GraphHook,
    GraphHookError,
    GraphHookInfo,
    Layer,
    Phase,
    SignatureChange,
)
from .core.kernels import compiled_graph, engines_in
from .core.lineage import TrackedNode
from .core.matching import Changes, NodeMatcher
from .core.naming import branch_key, is_engine, is_segment
from .core.node_text import arguments, without_tensor_literals
from .core.protocols import CompilationSettings as Settings
from .core.protocols import ConversionContext as Context
from .core.protocols import TorchTensorRTModule as Engine
from .core.settings_table import settings_table
from .core.source_lines import is_library_file, lines_in
from .core.tensorrt_log import tensorrt_log
from .core.values import SYMBOLIC, brief, describe, is_itensor, tensorrt_type, value_of

__all__ = [
    "NOTE_TITLE",
    "SYMBOLIC",
    "Blame",
    "Changes",
    "Context",
    "ConvertedNode",
    "EarlyFailure",
    "Engine",
    "GraphHook",
    "GraphHookError",
    "GraphHookInfo",
    "Layer",
    "NodeMatcher",
    "Phase",
    "Settings",
    "SignatureChange",
    "TraceAttempt",
    "TrackedNode",
    "add_note",
    "add_process_hooks",
    "arguments",
    "blame",
    "branch_key",
    "brief",
    "check_pass_names",
    "compiled_graph",
    "current_attempt",
    "describe",
    "engine_edges",
    "engines_in",
    "first_line",
    "hooks",
    "identities",
    "in_hook",
    "is_engine",
    "is_itensor",
    "is_library_file",
    "is_segment",
    "lines_in",
    "lowering_passes",
    "nested_graphs",
    "nodes_by_name",
    "note_compile",
    "note_for",
    "origin",
    "settings_table",
    "skip_passes",
    "skip_passes_in_process",
    "tensorrt_errors",
    "tensorrt_log",
    "tensorrt_type",
    "titled",
    "value_of",
    "watch_export",
    "without_tensor_literals",
]


def hooks(*hooks: GraphHook | Sequence[GraphHook]) -> AbstractContextManager[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    require_attached()
    return using_hooks(*hooks)


def skip_passes(*names: str) -> AbstractContextManager[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    require_attached()
    return skipping(names)
