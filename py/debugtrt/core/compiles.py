"""The start and the end of a compile, for its hooks.

::

    @compiles.entry_point           # sends `compiled`, or the error, on the way out
    def compile(program, ...):
        compiles.start(program, settings, args, kwargs)         # sends `input`
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from torch.fx import GraphModule

from . import extensions
from .backend_errors import let_through_dynamo
from .deferred import example_inputs
from .hook_calls import Graph, RunningStage
from .hook_info import Phase, SignatureChange
from .input_specs import specs_of
from .replayed_views import views_to_replay
from .run import Run, current_run, start_run
from .scope import Scope, current_scope, new_scope
from .tracing import find_dynamo_frame

if TYPE_CHECKING:
    from .protocols import CompilationSettings

P = ParamSpec("P")
T = TypeVar("T")


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that a compile may start in. That compile ends when it returns."""

    def in_scope(*args: P.args, **kwargs: P.kwargs) -> T:
        with _entered() as scope:
            scope.result = result = function(*args, **kwargs)
        return result

    return functools.wraps(function)(in_scope)


@contextmanager
def _entered() -> Iterator[Scope]:
    with new_scope(stack_copies={}, names_in_use={}) as scope:
        scope.exits.enter_context(extensions.around_compile())
        yield scope


def start(
    graph: Graph,
    settings: CompilationSettings,
    args: Sequence[object] | None,
    kwargs: Mapping[str, object] | None = None,
    phase: Phase = Phase.PRE_LOWERING,
) -> None:
    """Start a compile, whose first stages belong to `phase`."""
    current_scope().views = views_to_replay(getattr(graph, "graph", None))
    run = start_run(RunningStage("compile", phase, graph), settings)
    if run is not None:
        run.inputs = example_inputs([*(args or ()), *(kwargs or {}).values()])
        _announce_on_return(run)
        stage = RunningStage("input", Phase.INPUT, run.top)
        run.begin(stage)
        run.end(stage)


def start_or_continue(
    gm: GraphModule,
    settings: CompilationSettings,
    args: Sequence[object] | None,
    kwargs: Mapping[str, object] | None,
    phase: Phase,
) -> None:
    """For a function that is part of a compile, but that users also call themselves."""
    if current_run() is None:
        start(gm, settings, args, kwargs, phase)
    else:
        enter_phase(phase, gm)


def enter_phase(phase: Phase, gm: GraphModule) -> None:
    """What follows belongs to `phase`, and `gm` is the whole graph."""
    if run := current_run():
        run.top, run.place = gm, RunningStage("compile", phase, gm)


def enter_submodule(name: str, submodule: GraphModule) -> None:
    """What follows belongs to the conversion of this submodule."""
    if run := current_run():
        run.place = RunningStage(name, Phase.CONVERSION, submodule)
        run.place.facts.update(graph_path=name, runs_in="tensorrt")
        run.place.facts["inputs"] = specs_of(submodule)


def start_backend(
    gm: GraphModule, settings: CompilationSettings, inputs: Sequence[object]
) -> None:
    """Start a compile for torch.compile."""
    current_scope().exits.push(let_through_dynamo)
    current_scope().dynamo_frame = find_dynamo_frame()
    current_scope().dynamo_graph = gm
    start(gm, settings, inputs)


def begin_aot_autograd(gm: GraphModule) -> None:
    """Begin the decomposition whose result AOTAutograd hands to `resume_backend`."""
    if run := current_run():
        stage = RunningStage("aot_autograd", Phase.DECOMPOSITION, gm)
        stage.facts["changes_signature"] = SignatureChange.AUTOGRAD
        run.begin(stage)
        run.waiting = True


def resume_backend(
    gm: GraphModule, settings: CompilationSettings, inputs: Sequence[object]
) -> None:
    """Go on with the backend's compile. A backward graph comes later, and is its own."""
    run = current_run()
    if run is None:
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
    if run := current_scope().run:
        run.fail(error)


def _announce_on_return(run: Run) -> None:
    scope = current_scope()

    def announce(kind: object, error: BaseException | None, tb: object) -> None:
        if error is not None or run.finished:
            return
        gm = scope.result if isinstance(scope.result, GraphModule) else run.top
        run.top, run.place = gm, RunningStage("compile", Phase.COMPILED, gm)
        stage = RunningStage("compiled", Phase.COMPILED, gm)
        stage.facts["engine"] = run.engine
        run.begin(stage)
        run.end(stage)

    scope.exits.push(announce)
