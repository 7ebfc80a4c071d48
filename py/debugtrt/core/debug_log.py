"""`debug=True`: log the stages and nodes of one compile, and explain its failure.

No level or handler is changed. Those belong to the process, so a change would reach the
compiles of other threads, and would have to be undone.
"""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING

from torch.fx import GraphModule

from . import dryrun_report
from .compile_info import CompileInfo
from .compile_run import current_run
from .explanation import NOTE_TITLE, add_note
from .failure import note_for
from .hook_calls import CheckedHooks, checked_hooks
from .hook_info import GraphHook, Phase
from .node_io import NodeLog
from .partition_notes import PartitionNotes
from .partition_text import render
from .text import printable

if TYPE_CHECKING:
    from .protocols import CompilationSettings

_LOGGER = logging.getLogger("torch_tensorrt.dynamo.debug")


class StageLog:
    """A graph hook that logs each stage, and adds a note to the error of a failure."""

    def __call__(self, gm: GraphModule, info: CompileInfo) -> None:
        is_nested = info.graph_path not in ("", info.name)
        line = (
            f"Stage {info.index} {info.phase} {info.name}"
            f"{f' in {info.graph_path}' if is_nested else ''}: "
            f"{self.changes(gm, info)}, {info.elapsed * 1000:.1f} ms{self.remark(info)}"
        )
        _force(_LOGGER, logging.DEBUG, line)
        if info.changed or info.phase in (Phase.INPUT, Phase.SUBMODULE):
            _force(_LOGGER, logging.DEBUG, f"Graph after {info.name}:\n{gm.graph}")
        if info.error is not None:
            note = note_for(gm, info)
            _force(_LOGGER, logging.DEBUG, note)
            notes = getattr(info.error, "__notes__", ())
            if not any(other.startswith(NOTE_TITLE) for other in notes):
                add_note(info.error, note)

    def changes(self, gm: GraphModule, info: CompileInfo) -> str:
        return (
            f"{'changed' if info.changed else 'unchanged'}, {len(gm.graph.nodes)} nodes"
        )

    def remark(self, info: CompileInfo) -> str:
        if info.error is not None:
            return ", failed"
        if info.is_build and not info.is_refit and info.layers is None:
            return ", from the cache, with the layer names of the compile that built it"
        return ""


def with_stage_log(settings: CompilationSettings) -> tuple[GraphHook, ...]:
    """The hooks of `settings`, with a `StageLog` if and only if `debug` is set."""
    given = checked_hooks(settings.graph_hooks)
    hooks = [hook for hook in given if not isinstance(hook, StageLog)]
    return CheckedHooks([*hooks, StageLog()] if settings.debug else hooks)


def is_on() -> bool:
    """Whether a compile with `debug=True` is under way."""
    run = current_run()
    return run is not None and any(isinstance(hook, StageLog) for hook in run.hooks)


class ForcedNodeLog(NodeLog):
    def is_on(self) -> bool:
        return True

    def write(self, line: str) -> None:
        _force(self.logger, logging.INFO, printable(line))


def request_report(notes: PartitionNotes) -> None:
    """Log the partition report, unless it is printed or logged anyway."""
    logger, level = dryrun_report.LOGGER, logging.DEBUG
    if is_on() and not (notes.settings.dryrun or logger.isEnabledFor(level)):
        notes.request(lambda report: _force(logger, level, f"\n{render(report)}"))


def _force(logger: logging.Logger, level: int, message: str) -> None:
    """Log `message` whatever the logger's level is. Print it if no handler would."""
    text = "\n".join(map(printable, message.split("\n")))
    file, line, function, _ = logger.findCaller(stacklevel=2)
    record = logger.makeRecord(logger.name, level, file, line, text, (), None, function)
    if _reaches_a_handler(logger, level):
        logger.handle(record)
    else:
        print(logging.Formatter(logging.BASIC_FORMAT).format(record), file=sys.stderr)


def _reaches_a_handler(logger: logging.Logger, level: int) -> bool:
    current: logging.Logger | None = None if logger.disabled else logger
    while current:
        for handler in current.handlers:
            if handler.level <= level and not isinstance(handler, logging.NullHandler):
                return True
        current = current.parent if current.propagate else None
    return False
