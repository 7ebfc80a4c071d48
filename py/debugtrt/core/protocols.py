"""Stand-ins for Torch-TensorRT's classes, for type checkers that can't see those.

This module is not copied into the fork, which imports the real classes.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Protocol

import torch

if TYPE_CHECKING:
    from .converted import ConvertedNodes
    from .node_io import NodeLog


class CompilationSettings(Protocol):
    debug: bool
    dryrun: bool | str | os.PathLike[str]
    enable_autocast: bool
    enable_resource_partitioning: bool
    graph_hooks: object
    immutable_weights: bool
    lazy_engine_init: bool
    min_block_size: int
    name_layers: bool
    require_full_compilation: bool
    torch_executed_ops: Collection[object]
    truncate_double: bool
    use_distributed_mode_trace: bool
    use_fast_partitioner: bool

    def __getattr__(self, name: str) -> Any:
        """The other settings, which differ from release to release."""


class TorchTensorRTModule(Protocol):
    name: str

    def __call__(self, *inputs: Any) -> Any: ...

    def get_layer_info(self) -> str: ...


class ConversionContext(Protocol):
    net: Any  # TensorRT's INetworkDefinition, which has no type stubs
    compilation_settings: CompilationSettings
    converted_nodes: ConvertedNodes
    node_log: NodeLog
    weight_refit_map: dict[str, torch.Tensor]
    cpu_weights_reference_holder: list[torch.Tensor]
