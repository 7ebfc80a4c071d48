"""`Recorder`: the graph hook that writes a recording."""

from __future__ import annotations

import logging
import os
import platform
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from .._hook_api import (
    GraphHookInfo,
    Phase,
    add_note,
    blame,
    note_for,
    settings_table,
    titled,
)
from .._version import __version__
from ..nogpu import mode
from ..query.failure import explain_failure
from ..query.reader import FORMAT, RecordingError, read_compile
from .journal import Journal, writable_folder
from .tracker import Tracker

_LOGGER = logging.getLogger("debugtrt")
_MAX_MESSAGE = 20_000


class Recorder:
    """A graph hook that records every stage of every compile that it is given to.

    Each compile gets a new file in `directory`; read them with `debugtrt.load`. A failing
    compile's exception gains a note that says where the failure came from.

    Raises:
        OSError: `directory` can't be written.
    """

    read_only = True
    runs_last = True  # after the hooks whose findings it records

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = writable_folder(directory)
        self.files: list[Path] = []
        self._compiles: defaultdict[int, _Compile] = defaultdict(_Compile)
        self._warned = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> Recorder:
        return self

    def before_stage(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        self._record(_Compile.begin, gm, info)

    def __call__(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        compile_ = self._record(_Compile.stage, gm, info)
        if info.error is not None or info.phase is Phase.COMPILED:
            compile_.close()
        if info.error is not None:
            self._explain(compile_, gm, info)

    def _record(
        self, step: Any, gm: torch.fx.GraphModule, info: GraphHookInfo
    ) -> _Compile:
        compile_ = self._compiles[info.compile_id]
        if not compile_.broken:
            try:
                if compile_.journal is None:
                    compile_.open(self.directory, info)
                    assert compile_.journal is not None
                    self.files.append(compile_.journal.path)
                step(compile_, gm, info)
            # A full disk, or our own fault: not the compile's.
            except Exception as error:
                compile_.broken = True
                compile_.close()
                full = isinstance(error, OSError)
                if self._warned.acquire(blocking=False):
                    _LOGGER.warning(
                        "The recording in %s stops here: %s. The compile goes on. %s",
                        self.directory,
                        error,
                        "Free some space, or record to another folder."
                        if full
                        else "Please report this.",
                        exc_info=not full,
                    )
        return compile_

    def _explain(
        self, compile_: _Compile, gm: torch.fx.GraphModule, info: GraphHookInfo
    ) -> None:
        assert info.error is not None
        note = None
        if compile_.journal is not None and not compile_.broken:
            with suppress(RecordingError):
                answer = explain_failure(read_compile(compile_.journal.path))
                note = titled(info, f"{answer.text}\nRecorded in {self.directory}")
        note = note or note_for(gm, info)
        add_note(info.error, note)
        # Python 3.10 prints no notes, and torch.compile wraps the error without them.
        wrapped = torch._guards.CompileContext.try_get() is not None
        if sys.version_info < (3, 11) or (
            wrapped and info.settings.pass_through_build_failures
        ):
            _LOGGER.error("%s", note)


class _Compile:
    def __init__(self) -> None:
        self.journal: Journal | None = None
        self.broken = False
        self._tracker: Tracker | None = Tracker()
        self._findings = 0
        self._report: Any = None

    def open(self, folder: Path, info: GraphHookInfo) -> None:
        self.journal = Journal(folder)
        self.journal.write(
            {
                "type": "compile",
                "format": FORMAT,
                "started": self.journal.started,
                "rank": os.environ.get("RANK"),
                "versions": _versions(),
                "gpu": None
                if mode.active or not torch.cuda.is_available()
                else _gpu(info),
                "settings": settings_table(info.settings),
            }
        )

    def close(self) -> None:
        self._tracker = self._report = None

    def begin(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        assert self.journal is not None
        self.journal.write({"type": "begin", **_heading(info)})

    def stage(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        assert self.journal is not None
        record = {
            "type": "stage",
            **_heading(info),
            "changed": info.changed,
            "elapsed": round(info.elapsed, 6),
            "runs_in": info.runs_in,
            "skipped": info.skipped,
            "messages": info.messages,
            "findings": info.findings[self._findings :],
        }
        self._findings = len(info.findings)
        ids: dict[str, int] = {}
        if self._tracker is not None:  # not when another hook fails on `compiled`
            record.update(self._tracker.update(gm, info.graph_path))
            if info.layers or info.error:
                ids = self._tracker.ids_by_name(info.graph_path)
        if info.layers is not None:
            record["layers"] = [
                [ids[name], layer.name, layer.type, layer.shapes, layer.dtypes]
                for name, layers in info.layers.items()
                for layer in layers
                if name in ids
            ]
        if info.engine is not None and info.phase is Phase.CONVERSION:
            record["cached"] = info.layers is None
        if info.report is not None and info.report is not self._report:
            self._report = info.report
            record["report"] = info.report.to_dict()
        if info.error is not None:
            found = blame(gm, info)
            record["error"] = {
                **vars(found),
                "type": type(info.error).__name__,
                "message": str(info.error)[:_MAX_MESSAGE],
                "node": ids.get(found.node or ""),
                "tripped": ids.get(found.tripped or ""),
            }
        self.journal.write(record)


def _heading(info: GraphHookInfo) -> dict[str, Any]:
    return {
        "index": info.index,
        "phase": info.phase.value,
        "name": info.name,
        "graph_path": info.graph_path,
    }


def _versions() -> dict[str, str]:
    import tensorrt
    import torch_tensorrt

    flavour = (
        "tensorrt_rtx" if torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx else "tensorrt"
    )
    return {
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "torch_tensorrt": torch_tensorrt.__version__,
        flavour: tensorrt.__version__,
        "debugtrt": __version__,
    }


def _gpu(info: GraphHookInfo) -> str:
    return torch.cuda.get_device_name(info.settings.device.gpu_id)
