"""An extension point for tools that run a whole program, and can't edit its compile calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from torch.fx import GraphModule, Node

from .hook_info import GraphHook, GraphHookInfo


class Extension:
    """Override what you need, and add an instance to `EXTENSIONS`. All threads use it."""

    def hooks(self) -> Sequence[GraphHook]:
        """More hooks for the compile that is starting."""
        return ()

    def skips(self, pass_name: str) -> bool:
        """Whether to leave out the lowering pass that is about to run."""
        return False

    def explain_rejection(
        self, validator: Callable[..., object], node: Node, settings: object
    ) -> str | None:
        """Words for the partition report on why `validator` has just refused `node`."""
        return None

    def around_compile(self) -> AbstractContextManager[object]:
        """A context for each call of an entry point. These calls nest."""
        return nullcontext()


EXTENSIONS: list[Extension] = []


def add_attribute(name: str, compute: GraphHook) -> None:
    """Make `info.name` give `compute(gm, info)` while hooks are called, and None later.

    It is computed at most once for each event, and only if a hook reads it.
    """

    def read(info: GraphHookInfo) -> object:
        if "_during_call" not in vars(info):
            return None
        gm, computed = vars(info)["_during_call"]
        if name not in computed:
            computed[name] = compute(gm, info)
        return computed[name]

    setattr(GraphHookInfo, name, property(read))


def offer_attributes(gm: GraphModule, info: GraphHookInfo) -> None:
    vars(info)["_during_call"] = gm, {}


def withdraw_attributes(info: GraphHookInfo) -> None:
    del vars(info)["_during_call"]


def hooks() -> list[GraphHook]:
    return [hook for extension in EXTENSIONS for hook in extension.hooks()]


def skips(pass_name: str) -> bool:
    return any(extension.skips(pass_name) for extension in EXTENSIONS)


def explain_rejection(
    validator: Callable[..., object], node: Node, settings: object
) -> str | None:
    said = (each.explain_rejection(validator, node, settings) for each in EXTENSIONS)
    return next(filter(None, said), None)


@contextmanager
def around_compile() -> Iterator[None]:
    with ExitStack() as stack:
        for extension in EXTENSIONS:
            stack.enter_context(extension.around_compile())
        yield
