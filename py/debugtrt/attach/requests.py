"""The hooks and the skipped passes that have been asked for outside any compile call."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar

from ..core.compile_run import CALLING
from ..core.hook_info import GraphHook

PROCESS_HOOKS: list[GraphHook] = []
PROCESS_SKIPPED: set[str] = set()
# Each name comes with `hook_depth()` at the time, so a hook's own compile skips no pass.
SKIPPED: ContextVar[frozenset[tuple[str, int]]] = ContextVar(
    "skipped_passes", default=frozenset()
)


def hook_depth() -> int:
    return len(CALLING.get())


def process_hooks() -> Sequence[GraphHook]:
    """The process's hooks for a compile that starts now."""
    return () if hook_depth() else PROCESS_HOOKS


def is_skipped(pass_name: str) -> bool:
    depth = hook_depth()
    in_process = not depth and pass_name in PROCESS_SKIPPED
    return in_process or (pass_name, depth) in SKIPPED.get()
