"""The process that compiles: `python -m debugtrt.diagnose.reduce.worker [IMPORT ...]`."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from .outcome import Failure
from .trials import Request


def main() -> None:
    # TensorRT and the user's code print, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def reply(*message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    import torch_tensorrt  # noqa: F401

    for path in sys.argv[1:]:
        runpy.run_path(path)
    reply("ready")
    with contextlib.suppress(EOFError):
        while True:
            reply("result", _attempt(pickle.load(sys.stdin.buffer), reply))


def _attempt(request: Request, reply: Callable[..., None]) -> Failure | None:
    from ...launch.program import compile_program, load_program
    from ..verify.hook import Verify
    from .watcher import Watcher, unstaged

    def progress(*stage: str) -> None:
        reply("stage", *stage)
        # Should the parent be killed during a hang, this process ends by itself.
        faulthandler.dump_traceback_later(
            min(2 * request.patience + 10, 1e6), exit=True
        )

    watcher = None
    try:
        progress("export", "")
        if request.path.suffix == ".py":
            program = _program_of(request.path)
        else:
            program = load_program(request.path)
        watcher = Watcher(program, progress)
        hooks = [watcher, Verify()] if request.verify else [watcher]
        progress("input", "")
        compile_program(program, **request.options, graph_hooks=hooks)
    except Exception as error:
        if watcher is None:
            return unstaged("export", error)
        return watcher.failure or unstaged("input", error)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


def _program_of(script: Path) -> Any:
    run_path = runpy.run_path
    with mock.patch.object(runpy, "run_path"):  # its imports have been run, once
        return run_path(str(script))["program"]


if __name__ == "__main__":
    main()
