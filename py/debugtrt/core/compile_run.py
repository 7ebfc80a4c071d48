"""Follow a whole compile: number its stages, see what they change, and report a failure."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch.fx import GraphModule

from .compile_info import CompileInfo
from .graph_state import GraphWatcher
from .hook_info import GraphHook, GraphHookError, GraphHookInfo, Phase
from .hooks import CURRENT_RUN, Run, RunningStage, hooks_in, without_hooks
from .scope import ScopedVar, new_scope

if TYPE_CHECKING:
    from .protocols import CompilationSettings

# Hooks for every compile that starts in the scope, beside those of its settings.
BLOCK_HOOKS: ScopedVar[tuple[GraphHook, ...]] = ScopedVar(())
# Inside a hook: the hooks of the compiles that are waiting for it to return.
CALLING: ScopedVar[tuple[GraphHook, ...]] = ScopedVar((), seen_by_hooks=True)

_LOGGER = logging.getLogger(__name__)
_COMPILE_IDS = itertools.count()
# The phase that the compile is in once a stage of this phase has ended.
_PHASE_AFTER = {
    Phase.DECOMPOSITION: Phase.POST_LOWERING,
    Phase.POST_LOWERING: Phase.POST_LOWERING,
    Phase.PARTITION: Phase.PARTITION,
    Phase.SUBMODULE: Phase.CONVERSION,
}


class CompileRun(Run):
    """One compile, as its hooks see it.

    A stage that raises stays open, and the hooks are not told yet, because the compiler may
    recover: when the fast partitioner fails, it tries the global one. If the compile gives
    up, `fail` sends the one event that has an error.
    """

    info_type = CompileInfo

    def __init__(
        self,
        hooks: Sequence[GraphHook],
        settings: CompilationSettings,
        at: RunningStage,
        inputs: Sequence[object],
    ) -> None:
        super().__init__(hooks, settings)
        self.inputs = inputs
        self.top = at.gm  # the whole graph
        # Where the compile is. A failure between two stages is reported as this stage.
        self.place = RunningStage("compile", at.phase, self.top)
        self.waiting = False  # whether the open stage is to end in a callback
        self.finished = False
        self.watcher = GraphWatcher()
        self._id = next(_COMPILE_IDS)
        self._index = 0
        self._started = time.perf_counter()
        self._raised: BaseException | None = None  # by the open stage
        self._hook_error: GraphHookError | None = None  # that has stopped the compile
        self._failures: list[GraphHookError] = []  # of the hooks that are being called

    def is_busy(self) -> bool:
        is_running = super().is_busy() and self._raised is None and not self.waiting
        return is_running or self.finished

    def follow(self, stage: RunningStage) -> Iterator[RunningStage]:
        try:
            yield from super().follow(stage)
        except BaseException as error:
            if self.open is stage and error is not self._hook_error:
                self._raised = error
            raise

    def begin(self, stage: RunningStage) -> None:
        super().begin(stage)
        self._raised, self.waiting = None, False
        if "graph_path" not in stage.facts:
            stage.facts["graph_path"] = self._path_of(stage.gm)
        if stage.phase is Phase.CONVERSION:
            stage.facts.setdefault("runs_in", "tensorrt")
        self.watcher.begin(stage)
        self.start_clock()

    def start_clock(self) -> None:
        self._started = time.perf_counter()

    def end(self, stage: RunningStage) -> None:
        self._note_outcome(stage)
        if not path_of(stage):
            self.top = stage.gm
        if path_of(stage) == path_of(self.place):
            self.place.graph = stage.gm
        self.place.phase = _PHASE_AFTER.get(stage.phase, self.place.phase)
        try:
            super().end(stage)
        finally:
            self._index += 1
            stage.facts.pop("messages", None)  # a hook's failure must not repeat them

    def fail(self, error: BaseException) -> None:
        if self.finished:
            return
        self.finished = True
        stage, raised = self.open, self._raised
        if stage is None or (raised is not None and not _led_to(raised, error)):
            stage = self.place
            self.watcher.begin(stage)
            self.start_clock()
        elif raised is not None and error.__cause__ is not raised:
            error = raised  # the later error is only a side effect of this one
        self._note_outcome(stage)
        stage.facts["error"] = self._hook_error or error
        self.call_hooks(stage, self.info(stage))

    def on_exit(self, kind: object, error: BaseException | None, tb: object) -> None:
        """An exit callback for the scope that the compile started in."""
        try:
            if error is not None:
                self.fail(error)
        finally:
            self.finished = True
            # The converter registry keeps its last settings after the compile.
            if _registry().compilation_settings is self.settings:
                _registry().compilation_settings = without_hooks(self.settings)
        if self._hook_error and error and error is not self._hook_error:
            # The compiler has wrapped the hook's error in one of its own.
            raise self._hook_error from self._hook_error.__cause__

    def info(self, stage: RunningStage) -> CompileInfo:
        inputs = self.place.facts.get("inputs", ()) if path_of(stage) else self.inputs
        return self.info_type(
            compile_id=self._id,
            index=self._index,
            phase=stage.phase,
            name=stage.name,
            settings=self.settings,
            **{"inputs": inputs, **stage.facts},
        )

    def call_hooks(self, stage: RunningStage, info: GraphHookInfo) -> None:
        """Call every hook even if one fails, so that none of them misses the stage."""
        failures = self._failures = []
        # A hook may start a compile of its own, which must not disturb this one.
        settings = _registry().compilation_settings
        with new_scope(for_hooks=True) as scope:
            scope.exits.callback(CURRENT_RUN.reset, CURRENT_RUN.set(None))
            scope.exits.callback(_restore_registry, settings)
            CALLING.set((*CALLING.get(), *self.hooks))
            super().call_hooks(stage, info)
        if failures and "error" not in stage.facts:
            self._hook_error = failures[0]
            raise failures[0]
        if failures and self._hook_error is None:  # the compiler's own error goes on
            _LOGGER.warning("%s", failures[0], exc_info=failures[0])

    def update_code(self, gm: GraphModule) -> None:
        if self.watcher.edited:
            super().update_code(gm)

    def call(self, hook: GraphHook, stage: RunningStage, info: GraphHookInfo) -> None:
        try:
            super().call(hook, stage, info)
        except GraphHookError as error:
            self._failures.append(error)
        self.check_for_edits(hook, stage, info)

    def check_for_edits(
        self, hook: GraphHook, stage: RunningStage, info: GraphHookInfo
    ) -> None:
        if self.watcher.look(stage):
            what = "edited the graph. Edit a copy, or register a lowering pass."
            title = self.call_title(hook, info)
            self._failures.append(GraphHookError(f"{title} {what}"))

    def _note_outcome(self, stage: RunningStage) -> None:
        stage.facts["elapsed"] = time.perf_counter() - self._started
        stage.facts["changed"] = self.watcher.end(stage)

    def _path_of(self, gm: GraphModule) -> str:
        if gm is self.place.gm:
            return path_of(self.place)
        parts = self.top.named_modules()
        return next((str(path) for path, part in parts if part is gm), "")


def current_run() -> CompileRun | None:
    """The compile that is under way, if it has hooks."""
    run = CURRENT_RUN.get()
    return run if isinstance(run, CompileRun) else None


def idle_run() -> CompileRun | None:
    """The same, if it is between two stages."""
    run = current_run()
    return None if run is None or run.is_busy() else run


def hooks_for(settings: CompilationSettings) -> list[GraphHook]:
    """Each hook once. A compile that a hook starts leaves out the hooks that wait for it."""
    given = (*hooks_in(settings), *BLOCK_HOOKS.get())
    calling = set(map(id, CALLING.get()))
    return list({id(hook): hook for hook in given if id(hook) not in calling}.values())


def path_of(stage: RunningStage) -> str:
    return str(stage.facts.get("graph_path", ""))


def _led_to(first: BaseException, last: BaseException | None) -> bool:
    while last is not None and last is not first:
        last = last.__cause__ or last.__context__
    return last is first


def _registry() -> Any:
    from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

    return DYNAMO_CONVERTERS


def _restore_registry(settings: CompilationSettings | None) -> None:
    if settings is not None and _registry().compilation_settings is not settings:
        _registry().set_compilation_settings(settings)
