"""Tell the hooks of one compile about its stages."""

from __future__ import annotations

import copy
import functools
import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from torch.fx import GraphModule

from . import extensions
from .debug import StageLog
from .deferred import Deferred, lifted_weights
from .graph_state import GraphWatcher
from .hook_calls import Graph, RunningStage, call_hook, call_title, checked_hooks
from .hook_info import GraphHook, GraphHookError, GraphHookInfo, Phase, SignatureChange
from .scope import current_scope, enter_scope, leave_scope

if TYPE_CHECKING:
    from .builds import HeldNetwork
    from .protocols import CompilationSettings

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.instrumentation")
_COMPILE_IDS = itertools.count()
_WITH_REPORT = (Phase.PARTITION, Phase.COMPILED)
# The phase that the compile is in once a stage of this phase has ended.
_PHASE_AFTER = {
    Phase.DECOMPOSITION: Phase.POST_LOWERING,
    Phase.POST_LOWERING: Phase.POST_LOWERING,
    Phase.PARTITION: Phase.PARTITION,
    Phase.SUBMODULE: Phase.CONVERSION,
}


class Run:
    """One compile, as its hooks see it. It lasts for the scope that it is started in.

    ::

        follow(stage)       for each stage, around the compiler's work
            begin(stage)    calls the `before_stage` of the hooks that have one
            end(stage)      calls the hooks, unless the work raised
        fail(error)         if the compile gives up: the one event that has an error

    A stage that raises stays open, and nobody is told yet, because the compiler may recover:
    when the fast partitioner fails, it tries the global one.
    """

    def __init__(
        self,
        hooks: Sequence[GraphHook],
        at: RunningStage,
        settings: CompilationSettings,
    ) -> None:
        self.hooks = hooks
        self.settings = settings
        self.top = at.gm
        # Where the compile is. A failure between two stages is put down to this.
        self.place = RunningStage("compile", at.phase, self.top)
        self.open: RunningStage | None = None
        self.waiting = False  # the open stage ends in a callback
        self.finished = False
        self.hook_error: GraphHookError | None = None
        self.inputs = Deferred(tuple)
        self.weights: Any = lifted_weights(at.graph)
        self.engine: Deferred | None = None  # if the whole graph became one engine
        self.held_network: HeldNetwork | None = None  # until the hooks have seen it
        self.report: Deferred | None = None
        self._id = next(_COMPILE_IDS)
        self._index = 0
        self._started = time.perf_counter()
        self._raised: BaseException | None = None  # by the open stage
        self._watcher = GraphWatcher()
        self._findings: list[dict[str, Any]] = []

    @property
    def busy(self) -> bool:
        """Whether a stage is running. What happens inside a stage is part of it."""
        return self.open is not None and self._raised is None and not self.waiting

    def follow(self, stage: RunningStage) -> Iterator[RunningStage]:
        """The body of a context manager for `stage`."""
        self.begin(stage)
        try:
            yield stage
        except BaseException as error:
            self._raised = error
            raise
        self.end(stage)

    def begin(self, stage: RunningStage) -> None:
        self.open, self._raised, self.waiting = stage, None, False
        if "graph_path" not in stage.facts:
            stage.facts["graph_path"] = self._path_of(stage.gm)
        if stage.phase is Phase.CONVERSION:
            stage.facts.setdefault("runs_in", "tensorrt")
        if stage.phase is Phase.DECOMPOSITION:
            stage.facts.setdefault("changes_signature", SignatureChange.FUNCTIONALIZED)
        if not isinstance(stage.graph, GraphModule):
            self.weights = lifted_weights(stage.graph)
        self._watcher.begin(stage)
        if listeners := [hook for hook in self.hooks if hasattr(hook, "before_stage")]:
            self._call(listeners, stage, self._info(stage), "before")
        self._started = time.perf_counter()

    def end(self, stage: RunningStage) -> None:
        outcome: dict[str, Any] = {"elapsed": time.perf_counter() - self._started}
        outcome["changed"] = self._watcher.end(stage)
        if isinstance(stage.result, Graph) and not stage.facts.get("is_pass"):
            self.weights = lifted_weights(stage.result)
        if stage.phase in _WITH_REPORT:
            stage.facts["report"] = self.report
        self._move_past(stage)
        info = self._info(stage, **outcome)
        self._index += 1
        stage.facts.pop("messages", None)  # not to be told again if a hook now fails
        self._call(self.hooks, stage, info, "after")
        self.open = None

    def fail(self, error: BaseException) -> None:
        if self.finished:
            return
        self.finished = True
        stage, raised = self.open, self._raised
        if stage is None or (raised is not None and not _led_to(raised, error)):
            stage, self._started = self.place, time.perf_counter()
            self._watcher.begin(stage)
        elif raised is not None and error.__cause__ is not raised:
            error = raised  # the compiler swallowed it, and then missed the result
        outcome: dict[str, Any] = {"elapsed": time.perf_counter() - self._started}
        outcome["changed"] = self._watcher.end(stage)
        if stage.phase is Phase.PARTITION:
            stage.facts["report"] = self.report
        info = self._info(stage, error=self.hook_error or error, **outcome)
        self._call(self.hooks, stage, info, "after")

    def on_exit(self, kind: object, error: BaseException | None, tb: object) -> None:
        try:
            if error is not None:
                self.fail(error)
        finally:
            self.finished = True
            # The registry keeps the last settings for good. A copy of them has no hooks.
            kept = _registry().compilation_settings is self.settings
            if kept and self.settings.graph_hooks != ():
                _registry().compilation_settings = copy.copy(self.settings)
        if self.hook_error and error and error is not self.hook_error:
            # The compiler wrapped it in an error of its own.
            raise self.hook_error from self.hook_error.__cause__

    def _path_of(self, gm: GraphModule) -> str:
        if gm is self.place.gm:
            return self.place.path
        parts = self.top.named_modules()
        return next((str(path) for path, part in parts if part is gm), "")

    def _move_past(self, stage: RunningStage) -> None:
        path = stage.path
        if not path:
            self.top = stage.gm
        if path == self.place.path:
            self.place.graph = stage.gm
        self.place.phase = _PHASE_AFTER.get(stage.phase, self.place.phase)

    def _info(self, stage: RunningStage, **outcome: Any) -> GraphHookInfo:
        nested = bool(stage.path)
        inputs = self.place.facts.get("inputs", ()) if nested else self.inputs
        return GraphHookInfo(
            **{"inputs": inputs, **stage.facts, **outcome},
            compile_id=self._id,
            index=self._index,
            phase=stage.phase,
            name=stage.name,
            settings=self.settings,
            findings=self._findings,
            weights={} if nested else self.weights,
        )

    def _call(
        self,
        hooks: Sequence[Any],
        stage: RunningStage,
        info: GraphHookInfo,
        when: str,
    ) -> None:
        """Call every hook even if one fails, so that none of them misses the stage."""
        gm, failures = stage.gm, []
        if self._watcher.edited and any(getattr(h, "uses_code", True) for h in hooks):
            with suppress(Exception):  # a broken graph is for the compiler to report
                gm.recompile()  # a pass may leave that for later
        # A hook may start a compile of its own, which must not disturb this one.
        registry = _registry()
        settings = registry.compilation_settings
        token = enter_scope(
            run=None,
            calling=(*current_scope().calling, *self.hooks),
            block_hooks=(),
            watcher=self._watcher,
            input_bounds=None,
            dynamo_graph=None,
            stack_copies=None,
            names_in_use=None,
        )
        extensions.offer_attributes(gm, info)
        try:
            for hook in hooks:
                try:
                    call_hook(hook, gm, info, when)
                except GraphHookError as error:
                    failures.append(error)
                if not getattr(hook, "read_only", False) and self._watcher.look(stage):
                    title = call_title(hook, info, when)
                    what = "edited the graph. Edit a copy, or register a lowering pass."
                    failures.append(GraphHookError(f"{title} {what}"))
        finally:
            extensions.withdraw_attributes(info)
            leave_scope(token)
            if settings is not None and registry.compilation_settings is not settings:
                registry.set_compilation_settings(settings)
        if self.held_network is not None and when == "after":
            self.held_network.release()
        if failures and info.error is None:
            self.hook_error = failures[0]
            raise failures[0]
        if failures and self.hook_error is None:  # the compiler's own error comes first
            _LOGGER.warning("%s", failures[0], exc_info=failures[0])


def start_run(at: RunningStage, settings: CompilationSettings) -> Run | None:
    """Give the current scope a new run, or none if the compile has no hooks."""
    scope = current_scope()
    hooks = _hooks_for(settings)
    # If the caller passed something that is no graph, let the compiler say so.
    wanted = hooks and isinstance(at.graph, Graph)
    scope.run = Run(hooks, at, settings) if wanted else None
    if scope.run is not None:
        scope.exits.push(scope.run.on_exit)
    return scope.run


def current_run() -> Run | None:
    """The run that a step taken now is a stage of."""
    run = current_scope().run
    return None if run is None or run.finished or run.busy else run


def run_for(stage: RunningStage, settings: CompilationSettings) -> Run | None:
    """The same, but a pass manager that is called outside a compile gets its own run."""
    if current_scope().run is None:
        start_run(stage, settings)
    return current_run() if isinstance(stage.graph, Graph) else None


def _hooks_for(settings: CompilationSettings) -> list[GraphHook]:
    scope = current_scope()
    given = list(checked_hooks(getattr(settings, "graph_hooks", None)))
    given += scope.block_hooks
    if getattr(settings, "debug", False):
        given.append(StageLog())
    given += extensions.hooks()
    # Each hook once, and none for a compile that one of its own compile's hooks started.
    calling = set(map(id, scope.calling))
    once = {id(hook): hook for hook in given if id(hook) not in calling}
    return sorted(once.values(), key=lambda hook: getattr(hook, "runs_last", False))


def _led_to(first: BaseException, last: BaseException | None) -> bool:
    if isinstance(last, UnboundLocalError):  # the result of a failed stage was used
        return True
    while last is not None and last is not first:
        last = last.__cause__ or last.__context__
    return last is first


@functools.cache
def _registry() -> Any:
    from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

    return DYNAMO_CONVERTERS
