"""Ways to give hooks to compiles, and to skip passes, from outside the compile call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from ..core.hook_blocks import using_hooks
from ..core.hook_info import GraphHook
from ..graphs.hook_api import lowering_passes
from .requests import PROCESS_HOOKS, PROCESS_SKIPPED, SKIPPED, hook_depth
from .state import require_attached


def add_process_hooks(*hooks: GraphHook) -> None:
    """Call `hooks` in every compile of every thread, but not in those that a hook starts."""
    PROCESS_HOOKS.extend(hooks)


def skip_passes_in_process(names: Iterable[str]) -> None:
    """Switch passes off in every compile that a hook did not start. Names are not checked."""
    PROCESS_SKIPPED.update(names)


def check_pass_names(names: Iterable[str]) -> None:
    """Raises ValueError for a name that no lowering pass has."""
    valid = sorted(lowering_passes())
    for name in names:
        if name not in valid:
            raise ValueError(
                f"There is no lowering pass named {name!r}. "
                f"Choose from: {', '.join(valid)}."
            )


@contextmanager
def _skipping(names: Sequence[str]) -> Iterator[None]:
    check_pass_names(names)
    depth = hook_depth()
    token = SKIPPED.set(SKIPPED.get() | {(name, depth) for name in names})
    try:
        yield
    finally:
        SKIPPED.reset(token)


def hooks(*hooks: GraphHook | Sequence[GraphHook]) -> AbstractContextManager[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    require_attached()
    return using_hooks(*hooks)


def skip_passes(*names: str) -> AbstractContextManager[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    require_attached()
    return _skipping(names)
