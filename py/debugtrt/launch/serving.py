"""The child's side of `trials.py`: run trials on request, each into a recording of its own."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from ..attach.extensions import hooks
from ..format.findings import FAULT, Finding, Place
from ..graphs.hook_api import GraphHookInfo, first_line, running_hooks
from ..record.environment import run_id
from ..record.log_writer import LogWriter
from ..record.plain_data import outside_text, plain_finding
from ..record.recorder import Recorder
from .child import connect
from .signals import leave_no_core_file

# Carries out a request. It may return a finding, which is recorded too.
Work = Callable[[Any], Finding | None]


def serve(call: object, work: Work, fork: bool) -> Any:
    """Tell the parent `call`, and run trials until it says to go on. Returns its answer.

    With `fork`, each trial has a process of its own, and so leaves no trace in this one.
    """
    try:
        with connect() as link:
            link.send(call)
            while True:
                kind, request, *more = link.recv()
                if kind == "resume":
                    return request
                if fork:
                    link.send(("ended", _in_a_fork(link, work, request, *more)))
                else:
                    _run(link, work, request, *more)
                    gc.collect()  # its engines hold GPU memory
                    link.send(("ended" if _gpu_still_works() else "lost its GPU", 0))
    except (EOFError, OSError, KeyboardInterrupt):  # the search is over
        os._exit(1)


def note_progress() -> None:
    """Restart the hang timer if this is a trial. Call it during long work inside a hook."""
    for hook in running_hooks():
        if isinstance(hook, _TrialRecorder):
            hook.note_progress()


class _TrialRecorder(Recorder):
    def __init__(self, folder: Path, link: Any, patience: float) -> None:
        super().__init__(folder)
        self.has_a_failure = False
        self._link, self._patience = link, patience

    def note_progress(self) -> None:
        self._link.send(("progress", None))
        # Should the parent be killed during a hang, this process ends by itself.
        seconds = min(2 * self._patience + 10, 1e6)
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        super().before_stage(gm, info)
        self.note_progress()

    def _explain(self, *failure: Any, **named: Any) -> None:
        """Only note the failure, since nobody reads the notes on a trial's exception."""
        self.has_a_failure = True

    _explain_early = _explain


def _run(link: Any, work: Work, request: object, folder: Path, patience: float) -> None:
    link.send(("began", os.getpid()))
    recorder = _TrialRecorder(folder, link, patience)
    try:
        with _silence(), hooks(recorder):
            found = work(request)
    except Exception as error:
        reason = outside_text(first_line(error))
        unstaged = Finding("failure", reason, FAULT, Place(phase="input"))
        found = None if recorder.has_a_failure else unstaged
    finally:
        faulthandler.cancel_dump_traceback_later()
    if found is not None:
        record = {"type": "finding", "finding": plain_finding(found.to_dict())}
        LogWriter(folder, run_id(), "trial").write(record)


def _in_a_fork(*trial: Any) -> int:
    """Returns the status of the trial's process."""
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about idle threads
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        leave_no_core_file()
        torch.set_num_threads(1)  # OpenMP would wait for threads that were not forked
        gc.freeze()  # upstream collects after each engine, which would copy every page
        _run(*trial)
        os._exit(0)
    finally:
        os._exit(1)


def _gpu_still_works() -> bool:
    """After an illegal memory access, every CUDA call of the process fails."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Discard all output. TensorRT writes straight to the descriptors, so redirect those."""
    saved = {number: os.dup(number) for number in (1, 2)}
    with open(os.devnull, "w") as nowhere:
        try:
            for number in saved:
                os.dup2(nowhere.fileno(), number)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, original in saved.items():
                os.dup2(original, number)
                os.close(original)
