"""Stages for the steps that change a graph outside the pass managers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from torch.fx import GraphModule

from .compile_run import current_run
from .hook_info import Phase
from .hooks import Graph, RunningStage


@contextmanager
def stage(
    name: str, graph: Graph, phase: Phase | None = None
) -> Iterator[RunningStage]:
    """The block is a stage of the compile under way, by default in its present phase."""
    run = current_run()
    if run is None:
        yield RunningStage(name, Phase.INPUT, graph)  # no hook will see it
    else:
        yield from run.follow(RunningStage(name, phase or run.place.phase, graph))


def double_repair(
    parent: GraphModule, submodule: GraphModule
) -> AbstractContextManager[object]:
    """A stage, but only if `submodule` may have a float64 input for the block to repair.

    That stage shows all of `parent`, which would take quadratic time for every engine.
    """
    values = [n.meta.get("val") for n in submodule.graph.find_nodes(op="placeholder")]
    if any(v is None or "float64" in str(getattr(v, "dtype", "")) for v in values):
        return stage("repair_double_inputs", parent)
    return nullcontext()
