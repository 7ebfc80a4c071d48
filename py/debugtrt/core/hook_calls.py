"""Check that a graph hook can be called, and call it."""

from __future__ import annotations

import inspect
import os
import traceback
from typing import Any

import torch
from torch.fx import GraphModule

from .hook_info import GraphHook, GraphHookError, GraphHookInfo


class CheckedHooks(tuple[GraphHook, ...]):
    """Copies of the settings share these hooks. Pickles, and so engines, get none."""

    def __deepcopy__(self, memo: object) -> CheckedHooks:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def checked_hooks(given: Any) -> CheckedHooks:
    """`graph_hooks=` as a tuple. Raises TypeError for what can't be called as a hook."""
    if isinstance(given, CheckedHooks):
        return given
    several = isinstance(given, (list, tuple)) and not callable(given)
    hooks = CheckedHooks(given if several else () if given is None else [given])
    for hook in hooks:
        check_hook(hook, name_of(hook))
    return hooks


def check_hook(hook: object, name: str) -> None:
    if not callable(hook):
        raise TypeError(
            "graph_hooks takes a function hook(gm, info) or a list of them, and got "
            f"{hook!r}, which is not callable."
        )
    if inspect.isclass(hook):
        raise TypeError(f"graph_hooks got the class {name}. Pass an instance of it.")
    if inspect.iscoroutinefunction(hook) or inspect.isgeneratorfunction(hook):
        raise TypeError(
            f"Graph hook {name} is async or a generator, so calling it would do nothing. "
            "Make it a plain function."
        )
    try:
        inspect.signature(hook).bind(None, None)
    except ValueError:  # a builtin whose signature is not known
        pass
    except TypeError:
        raise TypeError(
            f"Graph hook {name}{inspect.signature(hook)} can't be called with two "
            "arguments. Define it to take (gm, info)."
        ) from None


def name_of(function: object) -> str:
    """The name of a hook or a pass, be it a function, a partial or an object."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def call_hook(
    hook: GraphHook, gm: GraphModule, info: GraphHookInfo, title: str
) -> None:
    """Whatever the hook raises comes out as a GraphHookError that starts with `title`."""
    # The torch.compile backend runs in fake mode, and hooks expect real tensors.
    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        try:
            hook(gm, info)
        except GraphHookError:
            raise
        except Exception as error:
            # The message gives the hook's line, because torch.compile drops the cause.
            frame = traceback.extract_tb(error.__traceback__, 2)[-1]
            line = f"{os.path.basename(frame.filename)}:{frame.lineno}"
            raise GraphHookError(
                f"{title} raised {type(error).__name__} at {line}: {error}"
            ) from error
