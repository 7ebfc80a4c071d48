"""`debug=True`: a graph hook that logs the stages, and verbose conversion, for one compile."""

from __future__ import annotations

import logging
from typing import Any

import torch

from . import log
from .explanation import NOTE_TITLE, add_note
from .failure import note_for
from .graph_state import GraphState
from .hooks import AMBIENT_HOOKS, GraphHookInfo, Phase, using_hooks
from .scope import current_scope

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.debug")


def start_debugging(settings: Any) -> None:
    """Honour `settings.debug` until the current scope ends."""
    log.VERBOSE.set_for_scope(bool(settings.debug))
    logging_already = any(isinstance(h, _StageLog) for h in AMBIENT_HOOKS.get() or ())
    if settings.debug and not logging_already:
        current_scope().exits.enter_context(using_hooks(_StageLog()))


def keep_layer_details(builder_config: Any, settings: Any) -> None:
    """Only at this verbosity does metadata reach the engine inspector and profilers."""
    if settings.debug:
        import tensorrt as trt

        builder_config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED


class _StageLog:
    read_only = True

    def __init__(self) -> None:
        self._before: GraphState | None = None

    def before_stage(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        self._before = GraphState.of(gm)

    def __call__(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        before, self._before = self._before, None
        added = removed = edited = 0
        if info.changed and before is not None:
            added, removed, edited = map(len, before.delta(GraphState.of(gm)))
        where = (
            f" in {info.graph_path}" if info.graph_path not in ("", info.name) else ""
        )
        line = (
            f"Stage {info.index} {info.phase} {info.name}{where}: {added} added, "
            f"{removed} removed, {edited} edited, {info.elapsed * 1000:.1f} ms"
        )
        if info.skipped:
            line += ", skipped"
        if info.error is not None:
            line += ", failed"
        elif info.engine is not None and info.layers is None and info.runs_in:
            line += (
                ", from the cache, with the layer names of the compile that built it"
            )
        self._log(line)

        if info.changed or info.phase in (Phase.INPUT, Phase.SUBMODULE):
            self._log(f"Graph after {info.name}:\n{gm.graph}")
        if info.error is not None:
            note = note_for(gm, info)
            self._log(note)
            notes = getattr(info.error, "__notes__", ())
            if not any(other.startswith(NOTE_TITLE) for other in notes):
                add_note(info.error, note)

    @staticmethod
    def _log(message: str) -> None:
        log.emit(_LOGGER, logging.DEBUG, message, force=True)
