"""The hook interface, as the tools use it. They import nothing else from `core/`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from ..core import origin
from ..core.converted import ConvertedNode, nested_graphs
from ..core.explanation import NOTE_TITLE, add_note
from ..core.failure import (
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
from ..core.hook_calls import name_of
from ..core.hook_info import (
    GraphHook,
    GraphHookError,
    GraphHookInfo,
    Layer,
    Phase,
    SignatureChange,
)
from ..core.kernels import compiled_graph, engines_in
from ..core.lineage import TrackedNode
from ..core.matching import Changes, NodeMatcher
from ..core.naming import branch_key, is_engine, is_segment
from ..core.node_text import arguments, without_tensor_literals
from ..core.protocols import CompilationSettings as Settings
from ..core.protocols import ConversionContext as Context
from ..core.protocols import TorchTensorRTModule as Engine
from ..core.scope import current_scope, new_scope
from ..core.settings_table import settings_table
from ..core.source_lines import is_library_file, lines_in, source_line
from ..core.tensorrt_log import tensorrt_log
from ..core.values import SYMBOLIC, brief, describe, is_itensor, tensorrt_type, value_of

__all__ = [
    "NOTE_TITLE",
    "SYMBOLIC",
    "Blame",
    "Changes",
    "Context",
    "ConvertedNode",
    "Engine",
    "GraphHook",
    "GraphHookError",
    "GraphHookInfo",
    "Layer",
    "NodeMatcher",
    "Phase",
    "Settings",
    "SignatureChange",
    "TrackedNode",
    "add_note",
    "arguments",
    "as_if_in",
    "blame",
    "branch_key",
    "brief",
    "compiled_graph",
    "describe",
    "engine_edges",
    "engines_in",
    "first_line",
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
    "note_for",
    "origin",
    "running_hooks",
    "settings_table",
    "source_line",
    "tensorrt_errors",
    "tensorrt_log",
    "tensorrt_type",
    "titled",
    "value_of",
    "without_tensor_literals",
]


def in_hook() -> bool:
    """Whether the caller runs inside a graph hook."""
    return bool(current_scope().calling)


def running_hooks() -> tuple[GraphHook, ...]:
    """Inside a graph hook, all the hooks of its compile and of any compile around that."""
    return current_scope().calling


def as_if_in(hooks: tuple[GraphHook, ...]) -> AbstractContextManager[object]:
    """For work after a compile. These hooks, from `running_hooks`, see nothing that it compiles."""
    return new_scope(calling=hooks)


def lowering_passes() -> dict[str, Callable[..., object]]:
    """Those that are registered now, by name."""
    from torch_tensorrt.dynamo import lowering

    managers = lowering.ATEN_PRE_LOWERING_PASSES, lowering.ATEN_POST_LOWERING_PASSES
    return {name_of(p): p for manager in managers for p in manager.passes}
