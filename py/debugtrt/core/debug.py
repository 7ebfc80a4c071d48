"""`debug=True`: a graph hook that logs the stages of one compile, and explains a failure."""

from __future__ import annotations

import logging

import torch

from . import log
from .explanation import NOTE_TITLE, add_note
from .failure import note_for
from .hook_info import GraphHookInfo, Phase
from .matching import NodeMatcher
from .text import printable

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.debug")


class StageLog:
    read_only = True
    uses_code = False

    def __init__(self) -> None:
        self._matcher = NodeMatcher()

    def __call__(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        changes = self._matcher.update(gm, info.graph_path)
        counts = (changes.added, changes.removed, changes.edited)
        added, removed, edited = map(len, counts)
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
        text = "\n".join(map(printable, message.split("\n")))
        log.emit(_LOGGER, logging.DEBUG, text, force=True)
