"""The parts of Torch-TensorRT's objects that hooks can count on, for type checkers."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Protocol

import torch

if TYPE_CHECKING:
    from .converted import ConvertedNode


class Settings(Protocol):
    """`CompilationSettings`."""

    debug: bool
    dryrun: bool | str | os.PathLike[str]
    enable_autocast: bool
    enable_resource_partitioning: bool
    immutable_weights: bool
    lazy_engine_init: bool
    min_block_size: int
    name_layers: bool
    require_full_compilation: bool
    torch_executed_ops: Collection[object]
    truncate_double: bool

    def __getattr__(self, name: str) -> Any:
        """The other settings, which differ from release to release."""


class Engine(Protocol):
    """The runtime module of a built engine."""

    name: str

    def __call__(self, *inputs: Any) -> Any: ...

    def get_layer_info(self) -> str: ...


class Context(Protocol):
    """`ConversionContext`."""

    net: Any  # TensorRT's INetworkDefinition, which has no type stubs
    compilation_settings: Settings
    converted_nodes: dict[str, ConvertedNode]
    weight_refit_map: dict[str, torch.Tensor]
    cpu_weights_reference_holder: list[torch.Tensor]
