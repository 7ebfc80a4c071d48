"""What debugtrt adds to the hook interface, through core's extension point.

Importing this module adds it: hooks for a whole process, skipped passes, `info.network`.
That can happen while `graphs/` is being imported, so the tools are imported inside functions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from torch.fx import GraphModule, Node

from ..core import extensions
from ..core.hook_blocks import using_hooks
from ..core.hook_info import GraphHook, GraphHookInfo
from ..core.scope import current_scope
from .state import require_attached, staying_attached
from .wishes import ignored_options

_process_hooks: list[GraphHook] = []
_process_skipped: set[str] = set()
# Each name with the depth of hooks that it was given at: a hook's own compile skips none.
_skipped: ContextVar[frozenset[tuple[str, int]]] = ContextVar(
    "skipped_passes", default=frozenset()
)


class _Debugtrt(extensions.Extension):
    def hooks(self) -> Sequence[GraphHook]:
        return () if current_scope().calling else _process_hooks

    def skips(self, pass_name: str) -> bool:
        depth = len(current_scope().calling)
        in_process = not depth and pass_name in _process_skipped
        return in_process or (pass_name, depth) in _skipped.get()

    def explain_rejection(
        self, validator: Callable[..., object], node: Node, settings: object
    ) -> str | None:
        from ..graphs.validators import explain_rejection

        try:
            return explain_rejection(validator, node, settings)
        except Exception:  # a report never fails a compile
            return None

    def around_compile(self) -> AbstractContextManager[object]:
        return staying_attached()


def add_process_hooks(*hooks: GraphHook) -> None:
    """Call `hooks` in every compile of every thread, but not in those that a hook starts."""
    _process_hooks.extend(hooks)


def skip_passes_in_process(names: Iterable[str]) -> None:
    """Switch passes off in the same compiles. The names are not checked."""
    _process_skipped.update(names)


def check_pass_names(names: Iterable[str]) -> None:
    """Raises ValueError for a name that no lowering pass has."""
    from ..graphs.hook_api import lowering_passes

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
    depth = len(current_scope().calling)
    token = _skipped.set(_skipped.get() | {(name, depth) for name in names})
    try:
        yield
    finally:
        _skipped.reset(token)


def hooks(*hooks: GraphHook | Sequence[GraphHook]) -> AbstractContextManager[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    require_attached()
    return using_hooks(*hooks)


def skip_passes(*names: str) -> AbstractContextManager[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    require_attached()
    return _skipping(names)


def _network(gm: GraphModule, info: GraphHookInfo) -> object:
    from ..network.hook import network_of

    return network_of(gm, info)


extensions.EXTENSIONS.append(_Debugtrt())
extensions.add_attribute("network", _network)
extensions.add_attribute("ignored_options", ignored_options)
