"""Build and run engines, for Verify."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import Engine, Settings
from ...graphs.operations import on_cpu, own_random_state
from ...nogpu import mode


def is_loaded(module: object) -> bool:
    """Whether this is an engine's runtime module, with the engine ready to run."""
    return getattr(module, "engine", None) is not None


@dataclass(frozen=True)
class EngineRunner:
    obstacle: str | None = None  # why no engine can run here

    @classmethod
    def for_this_process(cls) -> EngineRunner:
        return cls(None if mode.active is None else "there is no GPU")

    def why_not(self, settings: Settings) -> str | None:
        """Why the engines of a compile with these settings can't be run; None if they can."""
        if settings.dryrun:
            return "this is a dry run"
        for option in ("enable_cross_compile_for_windows", "strip_engine_weights"):
            if getattr(settings, option, False):
                return self.obstacle or f"{option} is set"
        return self.obstacle

    def build(self, graph: FrozenGraph, settings: Settings) -> Engine:
        from torch_tensorrt.dynamo.conversion import convert_module
        from torch_tensorrt.dynamo.partitioning import construct_submodule_inputs

        plain: Any = copy.copy(settings)
        plain.graph_hooks = ()
        plain.lazy_engine_init = False
        plain.cache_built_engines = plain.reuse_cached_engines = False
        gm = graph.module()
        with own_random_state():
            specs = construct_submodule_inputs(gm)
            engine: Engine = convert_module(gm, specs, settings=plain, name="probe")
        return engine

    def run(
        self, engine: Engine, inputs: Sequence[Any], settings: Settings
    ) -> list[Any]:
        """The outputs, in host memory."""
        from torch_tensorrt.dynamo.utils import to_torch_device

        def fed(tensor: torch.Tensor) -> torch.Tensor:
            narrow = settings.truncate_double and tensor.dtype is torch.float64
            dtype = torch.float32 if narrow else tensor.dtype
            return tensor.to(to_torch_device(settings.device), dtype, copy=True)

        with torch.no_grad():
            outputs = engine(*tree_map_only(torch.Tensor, fed, tuple(inputs)))
        return list(on_cpu(tree_leaves(outputs)))
