"""The stages of the partitioner's submodules: showing them, and converting them."""

from __future__ import annotations

import copy
import functools
import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch
from torch.fx import GraphModule

from .dispatch import Run, Stage, graph_in
from .hooks import Deferred, Layer, Phase, name_of
from .input_specs import INPUT_BOUNDS, input_specs, without_data
from .layer_names import NETWORK_LISTENER, Network
from .naming import is_engine
from .node_io import tensorrt_type
from .stages import current_run
from .values import value_of

F = TypeVar("F", bound=Callable[..., Any])

_CONVERTING_THREADS: set[int] = set()


def submodules_in_order(gm: GraphModule) -> Iterator[tuple[str, GraphModule, str]]:
    """(name, submodule, where it runs) for what the partitioner made, as executed."""
    for node in gm.graph.nodes:
        if node.op == "call_module":
            name, part = str(node.target), gm.get_submodule(str(node.target))
            if isinstance(part, GraphModule):
                yield name, part, "tensorrt" if is_engine(name) else "torch"


def announce_submodules(partitioned: GraphModule) -> None:
    run = current_run()
    if run is None:
        return
    for name, submodule, runs_in in submodules_in_order(partitioned):
        run.place = Stage(name, Phase.SUBMODULE, submodule, name)
        inputs = _specs_of(submodule)
        run.announce(name, submodule, Phase.SUBMODULE, runs_in=runs_in, inputs=inputs)
    run.place = Stage("compile", Phase.CONVERSION, partitioned, "")


def begin_conversion(name: str, submodule: GraphModule) -> None:
    """Put the steps and failures that follow down to this submodule."""
    run = current_run()
    if run is not None:
        details = {"runs_in": "tensorrt", "inputs": _specs_of(submodule)}
        run.place = Stage(name, Phase.CONVERSION, submodule, name, details)


def begin_finalize() -> None:
    run = current_run()
    if run is not None:
        run.place = Stage("compile", Phase.FINALIZE, run.top, "")


def observed_conversion(convert: F, refit: bool = False) -> F:
    """`convert(graph, inputs, ...)` as the stage that builds, finds or refits an engine."""
    run = current_run()
    if run is None:
        return convert

    @functools.wraps(convert)
    def as_stage(*args: Any, **kwargs: Any) -> Any:
        gm = graph_in(*args, *kwargs.values())
        assert gm is not None
        inputs = args[1] if len(args) > 1 else kwargs.get("inputs")
        name = kwargs.get("name") or run.path_of(gm) or name_of(convert)
        known: dict[str, Any] = {} if inputs is None else {"inputs": tuple(inputs)}
        stage = run.begin(
            name, gm, Phase.CONVERSION, is_build=True, is_refit=refit, **known
        )
        step = functools.partial(convert, *args, **kwargs)
        result = run.perform(stage, functools.partial(_convert, run, stage, step))
        if not stage.path:
            begin_finalize()
        return result

    return cast(F, as_stage)


def _convert(run: Run, stage: Stage, convert: Callable[[], Any]) -> Any:
    with _noting_layers(stage), _noting_messages(stage):
        result = convert()
    if isinstance(result, torch.nn.Module):
        stage.details["engine"] = Deferred(weakref.ref(result))
        if not stage.path:
            run.engine = stage.details["engine"]
        if getattr(result, "settings", None) is run.settings:
            vars(result)["settings"] = copy.copy(run.settings)  # sheds the hooks
    return result


def unbuilt(refit: F) -> F:
    """`refit` converts a graph again only to find its weights: those layers are not built."""

    @functools.wraps(refit)
    def quietly(*args: Any, **kwargs: Any) -> Any:
        with NETWORK_LISTENER.set_to(None):
            return refit(*args, **kwargs)

    return cast(F, quietly)


def _specs_of(submodule: GraphModule) -> Deferred:
    placeholders = submodule.graph.find_nodes(op="placeholder")
    values = {node.name: without_data(value_of(node)) for node in placeholders}
    bounds = INPUT_BOUNDS.get()

    @functools.cache
    def specs() -> Any:
        try:
            return input_specs(values, bounds)
        except (TypeError, ValueError):  # no engine could take these
            return tuple(values.values())

    return Deferred(specs)


@contextmanager
def _noting_layers(stage: Stage) -> Iterator[None]:
    weights: list[torch.Tensor] = []

    def note(network: Network, complete: bool) -> None:
        if complete:
            stage.details["context"] = network.ctx
            weights.extend(network.ctx.cpu_weights_reference_holder)
        layers: dict[str, list[Layer]] = {}
        for index, node in enumerate(network.owners):
            layer = network.net.get_layer(index)
            # Asking a broken network for shapes would add errors to TensorRT's log.
            count = layer.num_outputs if complete else 0
            types = [tensorrt_type(layer.get_output(i)) for i in range(count)]
            shapes, dtypes = tuple(t[0] for t in types), tuple(t[1] for t in types)
            key = network.key_of(node)
            found = Layer(layer.name, layer.type.name, shapes, dtypes)
            layers.setdefault(key, []).append(found)
        stage.details["layers"] = {key: tuple(found) for key, found in layers.items()}

    try:
        with NETWORK_LISTENER.set_to(note):
            yield
    finally:
        # The network points into these tensors, which the build has let go.
        if weights:
            stage.details["context"].cpu_weights_reference_holder[:] = weights


@contextmanager
def _noting_messages(stage: Stage) -> Iterator[None]:
    with tensorrt_log() as messages:
        try:
            yield
        finally:
            stage.details["messages"] = tuple(messages)


@contextmanager
def tensorrt_log(quiet: bool = False) -> Iterator[list[tuple[str, str]]]:
    """Collect TensorRT's warnings and errors as (severity, text); if `quiet`, log none."""
    from torch_tensorrt.logging import MESSAGE_LISTENERS

    thread = threading.get_ident()
    messages: list[tuple[str, str]] = []

    def note(severity: Any, text: str) -> None:
        # The builder's own threads log too. Theirs can be placed only if it has one caller.
        ours = threading.get_ident() == thread or len(_CONVERTING_THREADS) == 1
        if ours and severity.name not in ("INFO", "VERBOSE"):
            messages.append((severity.name.lower(), text))

    logger = logging.getLogger("torch_tensorrt [TensorRT Conversion Context]")
    was_disabled, logger.disabled = logger.disabled, logger.disabled or quiet
    _CONVERTING_THREADS.add(thread)
    MESSAGE_LISTENERS.append(note)
    try:
        yield messages
    finally:
        MESSAGE_LISTENERS.remove(note)
        _CONVERTING_THREADS.discard(thread)
        logger.disabled = was_disabled
