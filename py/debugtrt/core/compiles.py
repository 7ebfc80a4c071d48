"""The start and the end of a compile, for its hooks.

::

    @compiles.entry_point           # sends `compiled`, or the error, on the way out
    def compile(program, ...):
        compiles.start(program, settings, args, kwargs)         # sends `input`
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from torch.fx import GraphModule

from .compile_run import CompileRun, current_run, hooks_for, idle_run
from .hook_info import Phase
from .hooks import CURRENT_RUN, Graph, Run, RunningStage, phase_of
from .scope import current_scope, new_scope

if TYPE_CHECKING:
    from .protocols import CompilationSettings

P = ParamSpec("P")
T = TypeVar("T")


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that a compile may start in. That compile ends when it returns."""

    def in_scope(*args: P.args, **kwargs: P.kwargs) -> T:
        with new_scope() as scope:
            scope.result = result = function(*args, **kwargs)
        return result

    return functools.wraps(function)(in_scope)


def start(
    graph: Graph,
    settings: CompilationSettings,
    args: Sequence[object] | None,
    kwargs: Mapping[str, object] | None = None,
    phase: Phase = Phase.PRE_LOWERING,
) -> None:
    """Start a compile, whose first stages belong to `phase`."""
    inputs = (*(args or ()), *(kwargs or {}).values())
    if run := _start_run(graph, settings, phase, inputs):
        _announce_on_return(run)
        _announce(run, Phase.INPUT)


def start_or_continue(
    gm: GraphModule,
    settings: CompilationSettings,
    args: Sequence[object] | None,
    kwargs: Mapping[str, object] | None,
    phase: Phase,
) -> None:
    """For a function that is part of a compile, but that users also call themselves."""
    if idle_run() is None:
        start(gm, settings, args, kwargs, phase)
    else:
        enter_phase(phase, gm)


def start_passes(manager: object, gm: Graph, settings: CompilationSettings) -> None:
    """A pass manager that is called outside a compile sends its passes, and nothing else."""
    if CURRENT_RUN.get() is None:
        _start_run(gm, settings, phase_of(manager), ())


def enter_phase(phase: Phase, gm: GraphModule) -> None:
    """What follows belongs to `phase`, and `gm` is the whole graph."""
    if run := idle_run():
        run.top, run.place = gm, RunningStage("compile", phase, gm)


def enter_submodule(name: str, submodule: GraphModule) -> None:
    """What follows belongs to the conversion of this submodule."""
    if run := idle_run():
        facts = {"graph_path": name, "runs_in": "tensorrt"}
        run.place = RunningStage(name, Phase.CONVERSION, submodule, facts)


def begin_aot_autograd(gm: GraphModule) -> None:
    """Begin the decomposition whose result AOTAutograd hands to `resume_backend`."""
    if run := idle_run():
        run.begin(RunningStage("aot_autograd", Phase.DECOMPOSITION, gm))
        run.waiting = True


def resume_backend(
    gm: GraphModule, settings: CompilationSettings, inputs: Sequence[object]
) -> None:
    """Go on with the backend's compile, or start one if there is none under way."""
    run = idle_run()
    if run is None:  # AOTAutograd compiles a backward graph when it is first needed
        traced = settings.use_distributed_mode_trace
        phase = Phase.POST_LOWERING if traced else Phase.PRE_LOWERING
        start(gm, settings, inputs, None, phase)
        return
    # End here, where the result is still a graph: AOTAutograd wraps it in a function.
    current_scope().exits.push(run.on_exit)
    _announce_on_return(run)
    if run.open is not None and run.waiting:
        run.open.result, run.waiting = gm, False
        run.end(run.open)


def report_failure(error: BaseException) -> None:
    """Tell the hooks of an error that the compiler is about to swallow."""
    if run := current_run():
        run.fail(error)


def _start_run(
    graph: Graph, settings: CompilationSettings, phase: Phase, inputs: Sequence[object]
) -> CompileRun | None:
    """The run lasts for the current scope. Returns None if the compile has no hooks."""
    exits, hooks, run = current_scope().exits, hooks_for(settings), None
    # If the caller passed something that is no graph, let the compiler say so.
    if hooks and isinstance(graph, Graph):
        at = RunningStage("compile", phase, graph)
        run = CompileRun(hooks, settings, at, inputs)
    exits.callback(CURRENT_RUN.reset, CURRENT_RUN.set(run or Run((), settings)))
    if run is not None:
        exits.push(run.on_exit)
    return run


def _announce(run: CompileRun, phase: Phase) -> None:
    stage = RunningStage(phase.value, phase, run.top)
    run.begin(stage)
    run.end(stage)


def _announce_on_return(run: CompileRun) -> None:
    scope = current_scope()

    def on_exit(kind: object, error: BaseException | None, tb: object) -> None:
        if error is None and not run.finished:
            gm = scope.result if isinstance(scope.result, GraphModule) else run.top
            run.top, run.place = gm, RunningStage("compile", Phase.COMPILED, gm)
            _announce(run, Phase.COMPILED)

    scope.exits.push(on_exit)
