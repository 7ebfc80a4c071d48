"""`info.network`: the network of an event's graph, converted on demand if none was built."""

from __future__ import annotations

import copy
import logging
import os
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule
from torch_tensorrt import dtype
from torch_tensorrt.dynamo.conversion import DYNAMO_CONVERTERS, TRTInterpreter
from torch_tensorrt.dynamo.conversion._conversion import (
    infer_module_output_dtypes,
    interpret_module_to_result,
)
from torch_tensorrt.dynamo.partitioning import construct_submodule_inputs

from ..graphs.hook_api import GraphHookInfo, Phase, is_engine, without_hooks
from .definition import Network


def network_of(gm: GraphModule, info: GraphHookInfo) -> Network | None:
    """None if the event is not about one engine, or if its graph does not convert."""
    if info.is_build:
        return None if info.context is None else Network.read(info.context)
    if not shows_one_engine(gm, info):
        return None
    try:
        ctx = unbuilt_context(gm, info.settings)
    # The compile itself reports this error when it reaches this graph.
    except Exception:
        return None
    return Network.read(ctx)


def shows_one_engine(gm: GraphModule, info: GraphHookInfo) -> bool:
    """Whether `gm` is the graph of one engine that has not been built."""
    if info.phase is Phase.SUBMODULE:
        return info.runs_in == "tensorrt"
    # With no partitioner there is no submodule, and a dry run returns the graph itself.
    return (
        info.phase is Phase.COMPILED
        and bool(info.settings.dryrun)
        and not any(is_engine(name) for name, _ in gm.named_children())
        and info.report is not None
        and info.report.engines == 1
    )


def convert(gm: GraphModule, settings: Any) -> Network:
    """Run the real converters on a lowered graph, without side effects. They may raise."""
    return Network.read(unbuilt_context(gm, settings))


def build_alone(gm: GraphModule, settings: Any) -> None:
    """Build a lowered graph with the real builder, and discard the engine. Errors propagate."""
    plain = copy.copy(settings)
    plain.cache_built_engines = plain.reuse_cached_engines = False
    with _leaving_no_trace(), tempfile.TemporaryDirectory() as folder:
        plain.timing_cache_path = os.path.join(folder, "timings")
        interpret_module_to_result(gm, construct_submodule_inputs(gm), plain)


def unbuilt_context(gm: GraphModule, settings: Any) -> Any:
    """The `ConversionContext` after converting a copy of `gm`."""
    with _leaving_no_trace():
        twin = copy_of(gm)
        inputs = construct_submodule_inputs(twin)
        for spec in inputs:
            if settings.truncate_double and spec.dtype == dtype.float64:
                spec.dtype = dtype.float32
        interpreter = TRTInterpreter(
            twin,
            inputs,
            output_dtypes=infer_module_output_dtypes(twin, settings.truncate_double),
            compilation_settings=copy.copy(without_hooks(settings)),
        )
        interpreter._construct_trt_network_def()
    return interpreter.ctx


def copy_of(gm: GraphModule) -> GraphModule:
    """A copy on the same weights, which takes flat inputs and may be changed freely."""
    graph = copy.deepcopy(gm.graph)
    graph.set_codegen(torch.fx.graph.CodeGen())
    for node in list(graph.nodes):
        if node.op == "call_module" and node.target == "_guards_fn":  # export's checks
            graph.erase_node(node)
        elif "nn_module_stack" in node.meta:  # up to 2.14, conversion pops it
            node.meta["nn_module_stack"] = copy.copy(node.meta["nn_module_stack"])
    twin = GraphModule(gm, graph)
    for name, branch in list(twin.named_children()):
        if isinstance(branch, GraphModule):
            setattr(twin, name, copy_of(branch))
    return twin


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Undo what converters do: draw random numbers, log, and put settings in a global registry."""
    registry = vars(DYNAMO_CONVERTERS)
    saved = {k: registry[k] for k in ("compilation_settings", "disallowed_targets")}
    python_state, numpy_state = random.getstate(), np.random.get_state()
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.disable(disabled)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        registry.update(saved)
