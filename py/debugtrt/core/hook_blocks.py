"""Give hooks to compiles that take no `graph_hooks=`, and keep them out of saved options."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch

from .compile_run import BLOCK_HOOKS
from .hook_calls import checked_hooks
from .hook_info import GraphHook
from .scope import new_scope


@contextmanager
def using_hooks(*hooks: GraphHook | Sequence[GraphHook]) -> Iterator[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    added = [hook for given in hooks for hook in checked_hooks(given)]
    with new_scope():
        BLOCK_HOOKS.set((*BLOCK_HOOKS.get(), *added))
        yield


@contextmanager
def hooks_left_out(options: dict[str, object]) -> Iterator[None]:
    """Take the hooks out of raw compile options while these are pickled."""
    hooks = options.pop("graph_hooks", None)
    try:
        yield
    finally:
        if hooks is not None:
            options["graph_hooks"] = hooks


def check_front_end(module: object, ir: str, options: Mapping[str, object]) -> None:
    """Refuse hooks that can't work now, before minutes go into tracing the model."""
    scripted = isinstance(module, (torch.jit.ScriptModule, torch.jit.ScriptFunction))
    legacy = scripted or ir in ("ts", "torchscript", "fx")
    if checked_hooks(options.get("graph_hooks")) and legacy:
        raise ValueError(
            "graph_hooks does not work with the TorchScript or FX front end. Pass an "
            'nn.Module or an ExportedProgram, with ir="dynamo" or ir="torch_compile".'
        )
