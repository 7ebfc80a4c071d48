"""Keep a program's files as they are, once debugtrt has changed what its compile returns.

After a forced dry run, or with options that `fix` chose, what the program saves is not what
its author meant to save. So from then on a model, and anything that would replace a binary
file, goes to a temporary folder. The program reads it back from there, and so runs on.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import io
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
import torch_tensorrt
from torch.utils._pytree import tree_leaves

from ..format.announce import announce
from ..patch.live import decorate

Function = Callable[..., Any]
# Maps the real path that the program named to the file that was written instead.
_elsewhere: dict[str, str] = {}


@functools.cache
def divert_saves(why: str) -> None:
    """`why` ends the sentence "model.pt2 is left as it was, since ..."."""

    def for_writing(target: Any, is_model: bool) -> Any:
        path = _path_of(target)
        if path is None or path in _elsewhere.values():
            return target
        if path not in _elsewhere:
            is_file = os.path.isfile(path)
            would_lose = is_file and os.path.getsize(path) > 0
            if not (would_lose or (is_model and (is_file or not os.path.exists(path)))):
                return target
            folder = os.path.realpath(tempfile.mkdtemp(prefix="debugtrt-"))
            _elsewhere[path] = os.path.join(folder, Path(path).name)
            announce(
                f"debugtrt: {os.fsdecode(target)} is left as it was, since {why}. What the "
                f"program saves there goes to {_elsewhere[path]}."
            )
        return _elsewhere[path]

    def saver(save: Function) -> Function:
        return _with_file(
            save, 1, lambda target, saved: for_writing(target, _is_model(saved))
        )

    def opener(usual: Function) -> Function:
        @functools.wraps(usual)
        def open_elsewhere(
            file: Any, mode: str = "r", *args: Any, **kwargs: Any
        ) -> Any:
            replaces = {"w", "b"} <= set(mode)
            file = for_writing(file, is_model=False) if replaces else _for_reading(file)
            return usual(file, mode, *args, **kwargs)

        return open_elsewhere

    def mover(move: Function) -> Function:
        @functools.wraps(move)
        def move_elsewhere(src: Any, dst: Any, **kwargs: Any) -> Any:
            if (path := _path_of(src)) in _elsewhere:
                src, dst = _elsewhere.pop(path), for_writing(dst, is_model=True)
            return move(src, dst, **kwargs)

        return move_elsewhere

    for owner in (
        torch,
        torch.export,
        torch.jit,
        torch.jit.ScriptModule,
        torch_tensorrt,
    ):
        decorate(cast(Any, owner).save, saver)
    for load in (torch.load, torch.export.load, torch.jit.load):
        decorate(load, lambda f: _with_file(f, 0, lambda file, _: _for_reading(file)))
    builtins.open = io.open = opener(io.open)
    os.replace, os.rename = mover(os.replace), mover(os.rename)


def _with_file(function: Function, position: int, choose: Function) -> Function:
    """Replace the argument at `position` by `choose(it, the first argument)`."""
    signature = inspect.signature(function)
    first, name = (list(signature.parameters)[at] for at in (0, position))

    def redirected(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        if name in call.arguments:
            call.arguments[name] = choose(call.arguments[name], call.arguments[first])
        return function(*call.args, **call.kwargs)

    return redirected


def _is_model(saved: Any) -> bool:
    kinds = (torch.nn.Module, torch.export.ExportedProgram)
    return any(isinstance(leaf, kinds) for leaf in tree_leaves(saved))


def _for_reading(target: Any) -> Any:
    return _elsewhere.get(_path_of(target) or "", target) if _elsewhere else target


def _path_of(target: Any) -> str | None:
    is_path = isinstance(target, (str, bytes, os.PathLike)) and os.fspath(target)
    return os.path.realpath(os.fsdecode(target)) if is_path else None
