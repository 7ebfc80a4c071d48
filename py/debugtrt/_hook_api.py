"""The hook interface, as the package and its tools use it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

from ._attach import require_attached
from .core import hooks as interface
from .core import origin, passes
from .core.converted import ConvertedNode, nested_graphs
from .core.dispatch import IN_HOOK
from .core.explanation import add_note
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
from .core.hooks import (
    GraphHook,
    GraphHookError,
    GraphHookInfo,
    Layer,
    Phase,
    SignatureChange,
)
from .core.lineage import TrackedNode
from .core.matching import Changes, NodeMatcher, is_within
from .core.naming import branch_key, is_engine, is_segment
from .core.node_io import is_itensor, tensorrt_type
from .core.node_text import arguments
from .core.passes import check_pass_names
from .core.protocols import Context, Engine, Settings
from .core.settings_table import settings_table
from .core.submodules import tensorrt_log
from .core.values import SYMBOLIC, brief, describe, value_of

__all__ = [
    "IN_HOOK",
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
    "add_process_hooks",
    "arguments",
    "blame",
    "branch_key",
    "brief",
    "check_pass_names",
    "describe",
    "engine_edges",
    "first_line",
    "hooks",
    "identities",
    "in_hook",
    "interface",
    "is_engine",
    "is_itensor",
    "is_segment",
    "is_within",
    "nested_graphs",
    "nodes_by_name",
    "note_for",
    "origin",
    "passes",
    "settings_table",
    "skip_passes",
    "skip_passes_in_process",
    "tensorrt_errors",
    "tensorrt_log",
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


def add_process_hooks(*hooks: GraphHook) -> None:
    """Call `hooks` in every compile of every thread, but not in those that a hook starts."""
    interface.PROCESS_HOOKS.extend(hooks)


def skip_passes_in_process(names: Iterable[str]) -> None:
    """Switch passes off in the same compiles. The names are not checked."""
    interface.PROCESS_SKIPPED_PASSES.update(names)


def in_hook() -> bool:
    """Whether the caller runs inside a graph hook."""
    return bool(IN_HOOK.get())
