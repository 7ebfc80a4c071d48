"""The compiler marks its stages with the functions here, which call the graph hooks."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from torch.export import ExportedProgram
from torch.fx import GraphModule

from .hook_calls import call_hook, checked_hooks, name_of
from .hook_info import GraphHook, GraphHookInfo, Phase

if TYPE_CHECKING:
    from .protocols import CompilationSettings

Graph: TypeAlias = GraphModule | ExportedProgram

# The run that this thread is in, so that a stage inside another stage finds it busy.
CURRENT_RUN: ContextVar[Run | None] = ContextVar("graph_hook_run", default=None)


@dataclass
class RunningStage:
    """A stage that the compiler has begun. If it makes a new graph, it sets `result`."""

    name: str
    phase: Phase
    graph: Graph
    facts: dict[str, Any] = field(
        default_factory=dict
    )  # more fields for the hook's info
    result: object = None

    @property
    def gm(self) -> GraphModule:
        graph = self.result if isinstance(self.result, Graph) else self.graph
        return graph if isinstance(graph, GraphModule) else graph.graph_module


class Run:
    """Tells `hooks` about stages. The methods call each other like this::

    follow(stage)
        begin(stage)
        ...                         the compiler's work
        end(stage)                  unless that work raised
            info(stage)
            call_hooks(stage, info)
    """

    def __init__(
        self, hooks: Sequence[GraphHook], settings: CompilationSettings
    ) -> None:
        self.hooks = hooks
        self.settings = settings
        self.open: RunningStage | None = None

    def is_busy(self) -> bool:
        """What happens inside a stage or its hooks is part of that stage."""
        return self.open is not None

    def follow(self, stage: RunningStage) -> Iterator[RunningStage]:
        """The body of a context manager for `stage`."""
        if not self.hooks or self.is_busy() or not isinstance(stage.graph, Graph):
            yield stage
            return
        token = CURRENT_RUN.set(self)
        try:
            self.begin(stage)
            yield stage
            self.end(stage)
        finally:
            CURRENT_RUN.reset(token)

    def begin(self, stage: RunningStage) -> None:
        self.open = stage

    def end(self, stage: RunningStage) -> None:
        self.call_hooks(stage, self.info(stage))
        self.open = None

    def info(self, stage: RunningStage) -> GraphHookInfo:
        return GraphHookInfo(
            phase=stage.phase, name=stage.name, settings=self.settings, **stage.facts
        )

    def call_hooks(self, stage: RunningStage, info: GraphHookInfo) -> None:
        self.update_code(stage.gm)
        for hook in self.hooks:
            self.call(hook, stage, info)

    def update_code(self, gm: GraphModule) -> None:
        """A pass may edit the graph and leave `gm.code` and `gm.forward` stale."""
        with suppress(Exception):  # a broken graph is for the compiler to report
            gm.recompile()

    def call(self, hook: GraphHook, stage: RunningStage, info: GraphHookInfo) -> None:
        call_hook(hook, stage.gm, info, self.call_title(hook, info))

    def call_title(self, hook: GraphHook, info: GraphHookInfo) -> str:
        return f"Graph hook {name_of(hook)}, called after {info.title},"


@contextmanager
def stage(
    name: str, phase: Phase, graph: Graph, settings: CompilationSettings, **facts: Any
) -> Iterator[RunningStage]:
    """The block is a stage that works on `graph`. Call the hooks when it ends."""
    run = CURRENT_RUN.get() or Run(hooks_in(settings), settings)
    yield from run.follow(RunningStage(name, phase, graph, facts))


def hooks_in(settings: object) -> tuple[GraphHook, ...]:
    # A pass manager may be called with settings of None.
    return checked_hooks(getattr(settings, "graph_hooks", ()))


def without_hooks(settings: CompilationSettings) -> CompilationSettings:
    """Settings to store, which keep no hook alive."""
    if hooks_in(settings):
        settings = copy.copy(settings)
        settings.graph_hooks = ()
    return settings


def phase_of(pass_manager: object) -> Phase:
    from torch_tensorrt.dynamo.lowering import ATEN_PRE_LOWERING_PASSES

    early = pass_manager is ATEN_PRE_LOWERING_PASSES
    return Phase.PRE_LOWERING if early else Phase.POST_LOWERING


def run_pass(
    manager: object,
    lowering_pass: Callable[[GraphModule, CompilationSettings], GraphModule],
    gm: GraphModule,
    settings: CompilationSettings,
) -> object:
    """Run one of a pass manager's passes as a stage."""
    name, phase = name_of(lowering_pass), phase_of(manager)
    with stage(name, phase, gm, settings, is_pass=True) as running:
        running.result = lowering_pass(gm, settings)
    return running.result


def show_submodules(partitioned: GraphModule, settings: CompilationSettings) -> None:
    """Call the hooks for each submodule that the partitioner made, in execution order."""
    for node in partitioned.graph.find_nodes(op="call_module"):
        name = str(node.target)
        submodule = getattr(partitioned, name, None)
        if isinstance(submodule, GraphModule):
            runs_in = "tensorrt" if "_run_on_acc" in name else "torch"
            facts = {"graph_path": name, "runs_in": runs_in}
            with stage(name, Phase.SUBMODULE, submodule, settings, **facts):
                pass  # the partitioner has done the work already
