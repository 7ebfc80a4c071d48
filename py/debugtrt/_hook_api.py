"""The hook interface, as the package and its tools use it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from ._attach import require_attached
from .core import hooks as interface
from .core import origin, passes
from .core.dispatch import IN_HOOK
from .core.explanation import add_note
from .core.failure import (
    blame,
    engine_edges,
    first_line,
    identities,
    nodes_by_name,
    note_for,
    tensorrt_errors,
    titled,
)
from .core.graph_state import GraphState
from .core.hooks import GraphHook, GraphHookError, GraphHookInfo, Phase
from .core.node_io import is_itensor, tensorrt_type
from .core.settings_table import settings_table
from .core.values import SYMBOLIC, brief, describe, value_of

__all__ = [
    "IN_HOOK",
    "SYMBOLIC",
    "GraphHook",
    "GraphHookError",
    "GraphHookInfo",
    "GraphState",
    "Phase",
    "add_note",
    "blame",
    "brief",
    "describe",
    "engine_edges",
    "first_line",
    "hooks",
    "identities",
    "interface",
    "is_itensor",
    "nodes_by_name",
    "note_for",
    "origin",
    "passes",
    "settings_table",
    "skip_passes",
    "tensorrt_errors",
    "tensorrt_type",
    "titled",
    "value_of",
]


def hooks(*hooks: GraphHook | Sequence[GraphHook]) -> AbstractContextManager[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    require_attached()
    return interface.using_hooks(*hooks)


def skip_passes(*names: str) -> AbstractContextManager[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    require_attached()
    return passes.skip_passes(*names)
