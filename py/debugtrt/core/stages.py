"""The start and the end of a compile, and its steps outside the pass managers.

start_compile(exported_program, settings, inputs)       # the `input` event
gm = observed(exported_program.module)()                # one stage
...                                # `compiled` or the error, when the scope ends
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

from .dispatch import RUN, Run, Stage, graph_in, hooks_for, release_hooks
from .hooks import Deferred, GraphHookError, Phase, SignatureChange, name_of
from .scope import current_scope

F = TypeVar("F", bound=Callable[..., Any])


def current_run() -> Run | None:
    """The run that a step taken now is a stage of."""
    run = RUN.get()
    return None if run is None or run.finished or run.busy else run


def start_compile(
    program: Any,
    settings: Any,
    args: Any = (),
    kwargs: Any = None,
    phase: Phase = Phase.PRE_LOWERING,
) -> None:
    """Begin a compile that lasts for the current scope."""
    hooks, gm = hooks_for(settings), graph_in(program)
    if not hooks or gm is None:  # the compiler has its own words for a bad program
        RUN.set_for_scope(None)
        return
    run = Run(hooks, gm, settings, phase)
    run.inputs = _held_lightly([*(args or ()), *(kwargs or {}).values()])
    run.weights = _lifted_weights(program)
    RUN.set_for_scope(run)
    _finish_with_scope(run)
    run.announce("input", gm, Phase.INPUT)


def continue_compile(
    gm: torch.fx.GraphModule, settings: Any, args: Any, kwargs: Any, phase: Phase
) -> None:
    """Move the running compile on to `phase`, or begin one if the caller came straight here."""
    run = current_run()
    if run is None:
        start_compile(gm, settings, args, kwargs, phase)
    else:
        run.top, run.place = gm, Stage("compile", phase, gm, "")


def observed(
    step: F,
    phase: Phase | None = None,
    name: str | None = None,
    signature: SignatureChange | None = None,
) -> F:
    """`step` as a stage. It works on a graph among its arguments, or else on the last one."""
    run = current_run()
    if run is None:
        return step

    @functools.wraps(step)
    def as_stage(*args: Any, **kwargs: Any) -> Any:
        gm = graph_in(getattr(step, "__self__", None), *args[:1])
        gm = run.place.gm if gm is None else gm
        stage = run.begin(name or name_of(step), gm, phase, changes_signature=signature)

        def call() -> Any:
            result = step(*args, **kwargs)
            if graph_in(result) is not None:
                run.weights = _lifted_weights(result)
            return result

        return run.perform(stage, call)

    return cast(F, as_stage)


def begin_aot_autograd(gm: torch.fx.GraphModule) -> None:
    """Begin the decomposition whose result AOTAutograd hands to `resume_backend`."""
    run = current_run()
    if run is not None:
        run.begin(
            "aot_autograd",
            gm,
            Phase.DECOMPOSITION,
            changes_signature=SignatureChange.AUTOGRAD,
        ).ends_elsewhere = True


def resume_backend(gm: torch.fx.GraphModule, settings: Any, inputs: Any) -> None:
    """Go on with the backend's compile. A backward graph comes later, and is its own."""
    run = current_run()
    if run is None:
        traced = settings.use_distributed_mode_trace
        phase = Phase.POST_LOWERING if traced else Phase.PRE_LOWERING
        start_compile(gm, settings, inputs, None, phase)
        return
    _finish_with_scope(run)
    if run.open is not None and run.open.ends_elsewhere:
        run.end(run.open, gm)


def report_failure() -> None:
    """Tell the hooks of the exception being handled, before it is swallowed."""
    run, error = RUN.get(), sys.exc_info()[1]
    if run is not None and error is not None:
        run.fail(error)


def surface_hook_errors(backend: Callable[..., Any]) -> None:
    """Let `except GraphHookError` work round a torch.compile call.

    Dynamo wraps whatever a backend raises in BackendCompilerFailed, unless it is one
    already. So the error leaves the backend as both.
    """
    from torch._dynamo.exc import BackendCompilerFailed

    def on_exit(kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, GraphHookError) and not isinstance(error, RuntimeError):
            names = {"__module__": kind.__module__}
            cls: Any = type(kind.__name__, (kind, BackendCompilerFailed), names)
            both = cls.__new__(cls, *error.args)
            vars(both).update(vars(error), backend_name=backend.__name__)
            vars(both).update(inner_exception=error, first_useful_frame=None)
            raise both.with_traceback(traceback) from error.__cause__

    current_scope().exits.push(on_exit)


def _finish_with_scope(run: Run) -> None:
    scope = current_scope()

    def on_exit(kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if error is not None:
                run.fail(error)
            elif not run.finished:
                _announce_result(run, scope.result)
        finally:
            run.finished = True
            release_hooks(run.settings)
        if run.hook_error and error and error is not run.hook_error:
            raise run.hook_error from run.hook_error.__cause__  # the compiler wrapped it

    scope.exits.push(on_exit)


def _announce_result(run: Run, result: Any) -> None:
    if isinstance(result, torch.fx.GraphModule):
        run.top = result
    run.place = Stage("compile", Phase.COMPILED, run.top, "")
    try:
        run.announce("compiled", run.top, Phase.COMPILED, engine=run.engine)
    except GraphHookError as error:
        run.fail(error)
        raise


def _lifted_weights(program: Any) -> Deferred:
    if not isinstance(program, torch.export.ExportedProgram):
        return Deferred(dict)
    alive = weakref.ref(program)

    def weights() -> dict[str, Any]:
        if (found := alive()) is None:
            return {}
        stored = {**found.constants, **found.state_dict}
        specs = found.graph_signature.input_specs
        return {
            spec.arg.name: stored[spec.target]
            for spec in specs
            if spec.target in stored
        }

    return Deferred(weights)


def _held_lightly(inputs: list[Any]) -> Deferred:
    """torch.compile passes weights as inputs, and a kept `info` must not keep those."""

    def hold(value: Any) -> Callable[[], Any]:
        static = getattr(value, "_dynamo_static_input_type", None)
        if isinstance(value, torch.nn.Parameter) or static:
            return weakref.ref(value)
        return lambda: value

    held = [hold(value) for value in inputs]
    return Deferred(lambda: tuple(get() for get in held))
