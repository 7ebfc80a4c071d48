"""The process that `Trials` starts: `python -m debugtrt.launch.worker [IMPORT ...]`."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import runpy
import sys
from collections.abc import Callable
from typing import Any

from .trials import Trial


def main() -> None:
    # TensorRT and the user's code print, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    faulthandler.enable()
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
            trial, patience = pickle.load(sys.stdin.buffer)
            result = _run(trial, patience, reply)
            reply("result", result, _gpu_still_works())


def _run(trial: Trial[Any], patience: float, reply: Callable[..., None]) -> Any:
    def progress(phase: str, stage: str) -> None:
        reply("stage", phase, stage)
        # Should the parent be killed during a hang, this process ends by itself.
        faulthandler.dump_traceback_later(min(2 * patience + 10, 1e6), exit=True)

    try:
        return trial(progress)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _gpu_still_works() -> bool:
    """After an illegal memory access, every CUDA call of the process fails."""
    import torch

    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


if __name__ == "__main__":
    main()
