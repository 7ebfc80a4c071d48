"""The parts of core/ that hold state or define types: the fork's, where it is installed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ._attach import require_attached
from .patch.installed import installed

_package = installed()
if TYPE_CHECKING or _package is None or not _package.is_fork:
    from .core import hooks as interface
    from .core import origin, passes
    from .core.dispatch import IN_HOOK
else:
    from torch_tensorrt.dynamo.instrumentation import hooks as interface
    from torch_tensorrt.dynamo.instrumentation import origin, passes
    from torch_tensorrt.dynamo.instrumentation.dispatch import IN_HOOK

if TYPE_CHECKING:
    from .core.hooks import GraphHook, GraphHookError, GraphHookInfo, Phase
else:
    GraphHook, GraphHookError = interface.GraphHook, interface.GraphHookError
    GraphHookInfo, Phase = interface.GraphHookInfo, interface.Phase

__all__ = [
    "IN_HOOK",
    "GraphHook",
    "GraphHookError",
    "GraphHookInfo",
    "Phase",
    "hooks",
    "interface",
    "origin",
    "passes",
    "skip_passes",
]


def hooks(*hooks: GraphHook | Sequence[GraphHook]) -> AbstractContextManager[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    require_attached()
    return interface.using_hooks(*hooks)


def skip_passes(*names: str) -> AbstractContextManager[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    require_attached()
    return passes.skip_passes(*names)
