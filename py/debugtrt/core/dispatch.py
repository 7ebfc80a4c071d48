"""Tell the hooks of one compile about its stages.

`Run.begin` and `Run.end` bracket a stage, and `Run.perform` does both round a call. A stage
that raises stays open: the compiler may recover and begin another. Only when the compile
gives up does `Run.fail` send the one event that carries the error.
"""

from __future__ import annotations

import copy
import itertools
import logging
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule

from . import hooks as interface
from .current_code import current_code
from .graph_state import SHOWN, GraphState
from .hooks import Deferred, GraphHook, GraphHookError, GraphHookInfo, Phase, name_of
from .scope import Slot, outside_compile

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")
_COMPILE_IDS = itertools.count()

RUN: Slot[Run] = Slot("run")
# The hooks of the compiles whose hooks are being called right now.
IN_HOOK: Slot[tuple[GraphHook, ...]] = Slot("in_hook", shared=True)


@dataclass
class Stage:
    name: str
    phase: Phase
    gm: GraphModule
    path: str
    details: dict[str, Any] = field(default_factory=dict)  # more GraphHookInfo fields
    before: GraphState | None = None
    started: float = field(default_factory=time.perf_counter)
    error: BaseException | None = None
    is_pass: bool = False
    ends_elsewhere: bool = False  # its result arrives in a callback


def hooks_for(settings: Any) -> tuple[GraphHook, ...]:
    """The hooks of a compile that starts now, each once, in the order of calling."""
    found: list[GraphHook] = []
    # A hook that compiles must not be called for that too.
    calling = IN_HOOK.get() or ()
    for hook in (
        *interface.checked_hooks(getattr(settings, "graph_hooks", None)),
        *(interface.AMBIENT_HOOKS.get() or ()),
        *(() if calling else interface.PROCESS_HOOKS),
    ):
        if not any(hook is other for other in (*found, *calling)):
            found.append(hook)
    return tuple(sorted(found, key=lambda hook: getattr(hook, "runs_last", False)))


def graph_in(*candidates: Any) -> GraphModule | None:
    """The first graph among a step's arguments or results."""
    for candidate in candidates:
        if isinstance(candidate, torch.export.ExportedProgram):
            candidate = candidate.graph_module
        if isinstance(candidate, GraphModule):
            return candidate
    return None


class Run:
    """One compile, as its hooks see it."""

    def __init__(
        self, hooks: tuple[GraphHook, ...], gm: GraphModule, settings: Any, phase: Phase
    ) -> None:
        self.hooks = hooks
        self.settings = settings
        self.top = gm
        # Where the compile is: the graph of a step that names none, and the phase of a
        # step, or a failure, that has none of its own.
        self.place = Stage("compile", phase, gm, "")
        self.inputs: Any = ()
        self.weights: Any = Deferred(dict)
        self.report: Any = None
        self.engine: Any = None  # set if the whole graph became one engine
        self.open: Stage | None = None
        self.finished = False
        self.hook_error: GraphHookError | None = None
        self._id = next(_COMPILE_IDS)
        self._index = 0
        self._after_pass: tuple[GraphModule, GraphState] | None = None
        self._findings: list[dict[str, Any]] = []

    @property
    def busy(self) -> bool:
        """Whether a stage is running. What happens inside a stage is part of it."""
        stage = self.open
        return stage is not None and stage.error is None and not stage.ends_elsewhere

    def path_of(self, gm: GraphModule) -> str:
        if gm is self.place.gm:
            return self.place.path
        parts = self.top.named_modules()
        return next((str(path) for path, part in parts if part is gm), "")

    def begin(
        self,
        name: str,
        gm: GraphModule,
        phase: Phase | None = None,
        is_pass: bool = False,
        **details: Any,
    ) -> Stage:
        phase = phase or self.place.phase
        if phase is Phase.CONVERSION:
            details.setdefault("runs_in", "tensorrt")
        stage = self.open = Stage(name, phase, gm, self.path_of(gm), details)
        # Between two passes of a manager nothing else runs, so one look does for both.
        last, self._after_pass = self._after_pass, None
        stage.before = last[1] if is_pass and last and last[0] is gm else GraphState(gm)
        stage.is_pass = details["is_pass"] = is_pass
        listeners = [hook for hook in self.hooks if hasattr(hook, "before_stage")]
        if listeners:
            self._call(listeners, gm, self._info(stage), stage.before, before=True)
        stage.started = time.perf_counter()
        return stage

    def end(self, stage: Stage, gm: GraphModule | None = None) -> None:
        elapsed = time.perf_counter() - stage.started
        gm = stage.gm if gm is None else gm
        before, after = stage.before, GraphState(gm)
        assert before is not None
        after = before if before.is_identical(after) else after
        changed = not before.is_equivalent(after)
        stage.gm, stage.before = gm, None
        if not stage.path:
            self.top = gm
        if self.place.phase is not Phase.CONVERSION or self.place.path == stage.path:
            self.place.gm, self.place.path = gm, stage.path
        if stage.phase is Phase.DECOMPOSITION:
            self.place.phase = Phase.POST_LOWERING
        if stage.phase in (Phase.PARTITION, Phase.COMPILED):
            stage.details["report"] = self.report

        info = self._info(stage, changed=changed, elapsed=elapsed)
        self._index += 1
        stage.details.pop("context", None)
        stage.details.pop("messages", None)  # not again, should a hook now fail
        self._call(self.hooks, gm, info, after)
        self._after_pass = (gm, after) if stage.is_pass else None
        self.open = None

    def announce(
        self, name: str, gm: GraphModule, phase: Phase, **details: Any
    ) -> None:
        """A stage that does nothing but show a graph."""
        self.end(self.begin(name, gm, phase, **details))

    def perform(self, stage: Stage, step: Callable[[], Any]) -> Any:
        try:
            result = step()
        except BaseException as error:
            stage.error = error
            raise
        first = result[0] if isinstance(result, tuple) and result else result
        self.end(stage, graph_in(first))
        return result

    def fail(self, error: BaseException) -> None:
        if self.finished:
            return
        self.finished = True
        stage = self.open
        if stage and stage.error is not None and not _led_to(stage.error, error):
            stage = None  # the compiler got over that one, and failed later
        if stage is None:
            stage = self.place
            stage.started = time.perf_counter()
        elif stage.error is not None and error.__cause__ is not stage.error:
            error = stage.error  # swallowed, and something else tripped over the gap
        after = GraphState(stage.gm)
        info = self._info(
            stage,
            changed=stage.before is not None and not stage.before.is_equivalent(after),
            elapsed=time.perf_counter() - stage.started,
            error=self.hook_error or error,
        )
        stage.details.pop("context", None)
        self._call(self.hooks, stage.gm, info, after)

    def _info(self, stage: Stage, **outcome: Any) -> GraphHookInfo:
        inputs = self.place.details.get("inputs", ()) if stage.path else self.inputs
        return GraphHookInfo(
            compile_id=self._id,
            index=self._index,
            phase=stage.phase,
            name=stage.name,
            graph_path=stage.path,
            settings=self.settings,
            findings=self._findings,
            weights={} if stage.path else self.weights,
            **{"inputs": inputs, **stage.details, **outcome},
        )

    def _call(
        self,
        hooks: Any,
        gm: GraphModule,
        info: GraphHookInfo,
        state: GraphState,
        before: bool = False,
    ) -> None:
        """Call every hook even if one fails, so that a recording shows the stage."""
        failure = None
        with _shielding_compile(self.hooks), current_code(gm), _during_call(gm, info):
            for hook in hooks:
                try:
                    with SHOWN.set_to((gm, state)):
                        (hook.before_stage if before else hook)(gm, info)
                except GraphHookError as error:
                    failure = failure or error
                except Exception as error:
                    # With its line, because torch.compile drops the cause's traceback.
                    frame = traceback.extract_tb(error.__traceback__, 2)[-1]
                    line = f"{os.path.basename(frame.filename)}:{frame.lineno}"
                    what = f"raised {type(error).__name__} at {line}: {error}"
                    wrapped = _hook_error(hook, info, before, what)
                    wrapped.__cause__ = error
                    failure = failure or wrapped
                now = state if getattr(hook, "read_only", False) else GraphState(gm)
                if not state.is_identical(now):
                    what = "edited the graph. Edit a copy, or register a lowering pass."
                    failure = failure or _hook_error(hook, info, before, what)
                    state = now
        if failure and info.error is None:
            self.hook_error = failure
            raise failure
        if failure and self.hook_error is None:  # the compiler's own error comes first
            _LOGGER.warning("%s", failure, exc_info=failure)


@contextmanager
def _during_call(gm: GraphModule, info: GraphHookInfo) -> Iterator[None]:
    info._during_call["gm"] = gm
    try:
        yield
    finally:
        info._during_call.clear()
        vars(info)["_context"] = None


def _led_to(first: BaseException, last: BaseException | None) -> bool:
    if isinstance(last, UnboundLocalError):  # the result of a failed step was used
        return True
    while last is not None and last is not first:
        last = last.__cause__ or last.__context__
    return last is first


def _hook_error(
    hook: Any, info: GraphHookInfo, before: bool, what: str
) -> GraphHookError:
    stage = f"stage {info.index} ({info.phase} {info.name})"
    when = "before" if before else "after"
    return GraphHookError(f"Graph hook {name_of(hook)}, called {when} {stage}, {what}")


def _registry() -> Any:
    from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

    return DYNAMO_CONVERTERS


@contextmanager
def _shielding_compile(hooks: tuple[GraphHook, ...]) -> Iterator[None]:
    """Let a hook use real tensors, and even compile, without disturbing this compile."""
    registry = _registry()
    settings = registry.compilation_settings
    calling = (*(IN_HOOK.get() or ()), *hooks)
    try:
        with outside_compile(), IN_HOOK.set_to(calling), unset_fake_temporarily():
            yield
    finally:
        if settings is not None and registry.compilation_settings is not settings:
            registry.set_compilation_settings(settings)


def release_hooks(settings: Any) -> None:
    """The converter registry keeps the last settings for good; it need not keep hooks."""
    registry = _registry()
    if registry.compilation_settings is settings and settings.graph_hooks != ():
        registry.compilation_settings = copy.copy(settings)
