"""Lend a run the user's weights and inputs, without risking them or copying them all."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.multiprocessing.reductions import StorageWeakRef

from .hook_api import value_of


class CannotRun(Exception):
    """A node has no value. The message says why."""


@dataclass(frozen=True)
class StoredTensor:
    """An input or a weight, until a node first needs it."""

    name: str  # "input x" or "constant fc.weight"
    node: Node
    tensor: torch.Tensor
    maybe_written: bool


class Lender:
    """A parameter that the graph only reads is shared. Anything else is copied.

    Buffers are always copied, since batch norm updates its buffers without declaring it. A copy is
    made at its first use and, unless it is written to, is freed after its last use.
    """

    def __init__(self, cpu: bool) -> None:
        self._cpu = cpu
        # By id of the original, so that tied weights get the same copy.
        self._copies: weakref.WeakValueDictionary[int, torch.Tensor]
        self._copies = weakref.WeakValueDictionary()
        self._names: dict[int, str] = {}
        self._owners: dict[StorageWeakRef, str] = {}
        self.written: dict[str, torch.Tensor] = {}  # by name, the copies that changed
        # For each of those, the first node that wrote to it, and the tensor that it copies.
        self.writers: dict[str, tuple[Node, torch.Tensor]] = {}
        self._originals: dict[int, torch.Tensor] = {}

    def lend(self, stored: StoredTensor) -> torch.Tensor:
        tensor = stored.tensor
        if (lent := self._copies.get(id(tensor))) is not None:
            return lent
        if tensor.is_meta or _is_released(stored.node, tensor):
            raise CannotRun(f"{stored.name} holds no data that can be read")
        shared = isinstance(tensor, torch.nn.Parameter) and not stored.maybe_written
        device = torch.device("cpu") if self._cpu else _device_for(stored.node, tensor)
        # `.data` has a version counter of its own, which starts at 0.
        lent = tensor.detach().to(device, copy=not shared).data
        name = self._names.setdefault(id(tensor), stored.name)
        if not shared:
            self._copies[id(tensor)], self._originals[id(tensor)] = lent, tensor
        if (memory := memory_of(lent)) is not None:
            self._owners.setdefault(memory, name)
        return lent

    def note_writes(self, node: Node) -> None:
        """Call this after each node that may write, while its inputs are still held."""
        for key, lent in self._copies.items():
            if lent._version:
                self.written[self._names[key]] = lent
                self.writers.setdefault(self._names[key], (node, self._originals[key]))

    def owner_of(self, value: Any) -> str | None:
        """The input or weight whose memory `value` shares, if any."""
        memory = memory_of(value)
        return None if memory is None else self._owners.get(memory)


def memory_of(value: Any) -> StorageWeakRef | None:
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
        return None
    storage = value.untyped_storage()
    return StorageWeakRef(storage) if storage.nbytes() else None


def _device_for(node: Node, tensor: torch.Tensor) -> torch.device:
    """The device at tracing. Tensors of `Input` specs and offloaded weights may be elsewhere."""
    traced = getattr(value_of(node), "device", None)
    return traced if traced is not None and traced.type == "cuda" else tensor.device


def _is_released(node: Node, tensor: torch.Tensor) -> bool:
    """Whether the compiler has emptied the weight, as it may once its engine is built."""
    if node.op != "get_attr" or tensor.layout is not torch.strided or memory_of(tensor):
        return False
    return "0" not in map(str, getattr(value_of(node), "shape", tensor.shape))
