"""The hook interface, as the tools use it. They import nothing else from `core/`.

The modules of this folder hold the parts of that interface which are not in the fork:

info.py            `GraphHookInfo` with all of its fields
deferred.py        the fields that are fetched when they are read
matching.py        follow nodes from stage to stage, with lineage.py and node_text.py
origin.py          the op, module and source line of a node
replayed_views.py  the true origin of a view that functionalization has traced again
input_specs.py     the `Input` specs that the compiler would derive from traced values
input_names.py     the user's names for the inputs of a graph under torch.compile
kernels.py         `list_kernels`
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...core import tensorrt_log as _log
from ...core.compile_info import Layer
from ...core.compile_run import CALLING
from ...core.converted import ConvertedNode, nested_graphs
from ...core.explanation import NOTE_TITLE, add_note
from ...core.failure import (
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
from ...core.hook_calls import name_of
from ...core.hook_info import GraphHook, GraphHookError, Phase
from ...core.hooks import without_hooks
from ...core.naming import branch_key
from ...core.protocols import CompilationSettings as Settings
from ...core.protocols import ConversionContext as Context
from ...core.protocols import TorchTensorRTModule as Engine
from ...core.scope import new_scope
from ...core.settings_table import settings_table
from ...core.source_lines import is_library_file, lines_in, source_line
from ...core.tensorrt_types import is_itensor, tensorrt_type
from ...core.values import SYMBOLIC, describe, value_of
from ...format.names import is_engine, is_segment
from . import origin
from .info import GraphHookInfo, SignatureChange
from .kernels import compiled_graph, engines_in
from .lineage import TrackedNode
from .matching import Changes, NodeMatcher
from .node_text import arguments, brief, without_tensor_literals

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
    "without_hooks",
    "without_tensor_literals",
]


def in_hook() -> bool:
    """Whether the caller runs inside a graph hook."""
    return bool(CALLING.get())


def running_hooks() -> tuple[GraphHook, ...]:
    """Inside a graph hook, all the hooks of its compile and of any compile around that."""
    return CALLING.get()


@contextmanager
def as_if_in(hooks: tuple[GraphHook, ...]) -> Iterator[None]:
    """Act as if inside `hooks`, from `running_hooks`, so that they see no compile started here."""
    with new_scope():
        CALLING.set(hooks)
        yield


@contextmanager
def tensorrt_log(quiet: bool = False) -> Iterator[_log.Messages]:
    """Gives a list that gains TensorRT's warnings and errors. `quiet` mutes its log."""
    logger = logging.getLogger("torch_tensorrt [TensorRT Conversion Context]")
    was_disabled, logger.disabled = logger.disabled, logger.disabled or quiet
    try:
        with _log.tensorrt_log() as messages:
            yield messages
    finally:
        logger.disabled = was_disabled


def lowering_passes() -> dict[str, Callable[..., object]]:
    """The lowering passes that are registered now, by name."""
    from torch_tensorrt.dynamo import lowering

    managers = lowering.ATEN_PRE_LOWERING_PASSES, lowering.ATEN_POST_LOWERING_PASSES
    return {name_of(p): p for manager in managers for p in manager.passes}
