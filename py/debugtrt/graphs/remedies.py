"""Workarounds, in the form that a compile's own options take."""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch.fx import Node

from ..format.remedy import Remedy
from .hook_api import Settings, origin


def excluding(nodes: Iterable[Node], settings: Settings) -> Remedy | None:
    """Leave the ops of `nodes` to PyTorch, with those that are left to it already."""
    ops = [
        node.target for node in nodes if isinstance(node.target, torch._ops.OpOverload)
    ]
    if not ops:
        return None
    names = sorted(set(map(origin.op_name, (*settings.torch_executed_ops, *ops))))
    options: dict[str, object] = {"torch_executed_ops": names}
    if settings.require_full_compilation:
        options["require_full_compilation"] = False
    return setting(**options)


def setting(**options: object) -> Remedy:
    """A remedy that sets `options`. Call it during the compile, to detect torch.compile."""
    under_dynamo = torch._guards.CompileContext.try_get() is not None
    return Remedy(options, for_backend=under_dynamo)
