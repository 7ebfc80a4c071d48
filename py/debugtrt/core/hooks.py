"""Graph hooks: functions that are shown the graph after each stage of a compile.

::

    def show(gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        print(info.phase, info.name, len(gm.graph.nodes))

    torch_tensorrt.compile(model, inputs=[x], graph_hooks=[show])

Hooks must not edit the graph. The functions here are how the compiler marks its stages.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from torch.fx import GraphModule

from . import extensions
from .hook_calls import Graph, RunningStage, name_of
from .hook_info import GraphHook, GraphHookError, GraphHookInfo, Phase, SignatureChange
from .input_specs import specs_of
from .naming import is_engine
from .run import current_run, run_for

if TYPE_CHECKING:
    from .protocols import CompilationSettings

__all__ = ["GraphHook", "GraphHookError", "GraphHookInfo", "Phase", "SignatureChange"]

LoweringPass = Callable[[GraphModule, "CompilationSettings"], GraphModule]
F = TypeVar("F", bound=Callable[..., object])


@contextmanager
def stage(
    name: str, phase: Phase, graph: Graph, settings: CompilationSettings, **facts: Any
) -> Iterator[RunningStage]:
    """The block is a stage that works on `graph`. Call the hooks when it ends."""
    running = RunningStage(name, phase, graph, facts)
    run = run_for(running, settings)
    if run is None:
        yield running
    else:
        yield from run.follow(running)


@contextmanager
def step(
    name: str, graph: Graph, phase: Phase | None = None, **facts: Any
) -> Iterator[RunningStage]:
    """A stage of the compile that is under way, by default in its present phase."""
    run = current_run()
    if run is None or not isinstance(graph, Graph):
        yield RunningStage(name, Phase.INPUT, graph)  # no hook will see it
    else:
        phase = phase or run.place.phase
        yield from run.follow(RunningStage(name, phase, graph, facts))


def double_repair(
    parent: GraphModule, submodule: GraphModule
) -> AbstractContextManager[object]:
    """A step, if `submodule` may have a float64 input. Otherwise there is nothing to repair.

    Looking at the whole parent for every engine would take quadratic time.
    """
    values = [
        node.meta.get("val") for node in submodule.graph.find_nodes(op="placeholder")
    ]
    if any(v is None or "float64" in str(getattr(v, "dtype", "")) for v in values):
        return step("repair_double_inputs", parent)
    return nullcontext()


def run_pass(
    manager: object,
    lowering_pass: LoweringPass,
    gm: GraphModule,
    settings: CompilationSettings,
) -> object:
    """Run one of a pass manager's passes as a stage."""
    from torch_tensorrt.dynamo.lowering import ATEN_PRE_LOWERING_PASSES

    early = manager is ATEN_PRE_LOWERING_PASSES
    phase = Phase.PRE_LOWERING if early else Phase.POST_LOWERING
    name = name_of(lowering_pass)
    skipped = extensions.skips(name)
    with stage(
        name,
        phase,
        gm,
        settings,
        is_pass=True,
        changes_precision=_changes_precision(lowering_pass, settings),
        skipped=skipped,
    ) as running:
        running.result = gm if skipped else lowering_pass(gm, settings)
    return running.result


def _changes_precision(lowering_pass: object, settings: CompilationSettings) -> bool:
    setting = getattr(lowering_pass, "precision_setting", None)
    return setting is not None and bool(getattr(settings, setting))


def changes_precision(when: str) -> Callable[[F], F]:
    """Mark a lowering pass that is meant to change dtypes if the setting `when` is on."""

    def mark(lowering_pass: F) -> F:
        vars(lowering_pass)["precision_setting"] = when
        return lowering_pass

    return mark


def show_submodules(partitioned: GraphModule, settings: CompilationSettings) -> None:
    """Call the hooks for each submodule that the partitioner made, in execution order."""
    if current_run() is None:
        return
    for node in partitioned.graph.find_nodes(op="call_module"):
        name = str(node.target)
        submodule = partitioned._modules.get(name) or partitioned.get_submodule(name)
        if isinstance(submodule, GraphModule):
            runs_in = "tensorrt" if is_engine(name) else "torch"
            facts: dict[str, Any] = {"graph_path": name, "runs_in": runs_in}
            facts["inputs"] = specs_of(submodule)
            with stage(name, Phase.SUBMODULE, submodule, settings, **facts):
                pass  # the partitioner has done the work already
