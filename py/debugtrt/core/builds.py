"""The stage that builds an engine, and what hooks learn from it."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch.fx import GraphModule

from . import compiles, hooks
from .deferred import Deferred
from .hook_calls import RunningStage
from .hook_info import Layer, Phase
from .run import Run, current_run
from .scope import current_scope
from .tensorrt_log import tensorrt_log
from .values import layer_type, tensorrt_type

if TYPE_CHECKING:
    from .protocols import ConversionContext


@contextmanager
def stage(
    name: str, gm: GraphModule, inputs: Sequence[object], is_refit: bool = False
) -> Iterator[RunningStage]:
    """The block builds, finds or refits the engine for `gm`, which is its `result`."""
    run = current_run()
    if run is None:
        yield RunningStage(name, Phase.CONVERSION, gm)
        return
    run.held_network = held = HeldNetwork()
    with hooks.step(
        name,
        gm,
        Phase.CONVERSION,
        inputs=tuple(inputs),
        is_build=True,
        is_refit=is_refit,
        context=Deferred(held.context),
        plan=Deferred(held.plan),
    ) as running:
        with tensorrt_log() as messages:
            try:
                yield running
            finally:
                running.facts["messages"] = tuple(messages)
        held.built = running.result
        _note_engine(run, running)
    if not running.path:
        compiles.enter_phase(Phase.FINALIZE, run.top)


class HeldNetwork:
    """A complete network with the weights that it points into, which a build lets go."""

    def __init__(self) -> None:
        self.release()

    def hold(self, ctx: ConversionContext) -> None:
        self._ctx: ConversionContext | None = ctx
        self._tensors = list(ctx.cpu_weights_reference_holder)

    def context(self) -> ConversionContext | None:
        if self._ctx is not None:
            self._ctx.cpu_weights_reference_holder[:] = self._tensors
        return self._ctx

    def plan(self) -> bytes | None:
        return getattr(self.built, "serialized_engine", None)

    def release(self) -> None:
        self._ctx, self._tensors = None, []
        self.built: object = None  # the runtime module, or the interpreter's result


@contextmanager
def converting(ctx: ConversionContext) -> Iterator[None]:
    """The block fills the network of the engine that is being built."""
    run = current_scope().run
    if run is None or run.open is None or not run.open.facts.get("is_build"):
        yield
        return
    try:
        yield
    except BaseException:
        # Asking a broken network for shapes would add errors to TensorRT's log.
        run.open.facts["layers"] = _layers_by_node(ctx, with_types=False)
        raise
    run.open.facts["layers"] = _layers_by_node(ctx, with_types=True)
    assert run.held_network is not None
    run.held_network.hold(ctx)


def _layers_by_node(
    ctx: ConversionContext, with_types: bool
) -> dict[str, tuple[Layer, ...]]:
    def read(index: int) -> Layer:
        layer = ctx.net.get_layer(index)
        outputs = range(layer.num_outputs if with_types else 0)
        types = [tensorrt_type(layer.get_output(i)) for i in outputs]
        shapes, dtypes = tuple(t[0] for t in types), tuple(t[1] for t in types)
        return Layer(layer.name, layer_type(layer), shapes, dtypes)

    owners = [item for item in ctx.converted_nodes.items() if item[1].layers]
    owners.sort(key=lambda item: item[1].layers[0])
    return {key: tuple(map(read, owner.layers)) for key, owner in owners}


def _note_engine(run: Run, running: RunningStage) -> None:
    engine, running.result = running.result, None
    if not isinstance(engine, torch.nn.Module):
        return
    running.facts["engine"] = Deferred(weakref.ref(engine))
    if not running.path:
        run.engine = running.facts["engine"]
    if getattr(engine, "settings", None) is run.settings:
        vars(engine)["settings"] = copy.copy(run.settings)  # a copy has no hooks
