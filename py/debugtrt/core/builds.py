"""The stage that builds an engine, and what hooks learn from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from torch.fx import GraphModule

from . import compiles, hooks
from .compile_info import Layer
from .compile_run import current_run, idle_run, path_of
from .hook_info import Phase
from .hooks import RunningStage
from .tensorrt_log import tensorrt_log
from .tensorrt_types import layer_type, tensorrt_type

if TYPE_CHECKING:
    from .protocols import ConversionContext


@contextmanager
def stage(
    name: str, gm: GraphModule, inputs: Sequence[object], is_refit: bool = False
) -> Iterator[RunningStage]:
    """The block builds, finds or refits the engine for `gm`."""
    run = idle_run()
    if run is None:
        yield RunningStage(name, Phase.CONVERSION, gm)  # no hook will see it
        return
    facts = {"inputs": tuple(inputs), "is_build": True, "is_refit": is_refit}
    building = hooks.stage(name, Phase.CONVERSION, gm, run.settings, **facts)
    with building as running, tensorrt_log() as messages:
        try:
            yield running
        finally:
            running.facts["messages"] = tuple(messages)
    if not path_of(running):  # the whole graph was one engine
        compiles.enter_phase(Phase.FINALIZE, run.top)


@contextmanager
def converting(ctx: ConversionContext) -> Iterator[None]:
    """The block fills the network of the engine that is being built."""
    run = current_run()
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
