"""The hook interface, as the package and its tools use it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from ._attach import require_attached
from .core import hooks as interface
from .core import origin, passes
from .core.dispatch import IN_HOOK
from .core.hooks import GraphHook, GraphHookError, GraphHookInfo, Phase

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
