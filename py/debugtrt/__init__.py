"""See what Torch-TensorRT does to a model, and where each node, layer or error came from.

Importing this package imports no torch. It attaches to Torch-TensorRT at once if that is
imported already, and otherwise when it is.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import _attach
from ._attach import attach, detach
from ._version import __version__

if TYPE_CHECKING:
    from ._hook_api import GraphHookError, GraphHookInfo, Phase, hooks, skip_passes
    from ._recorder import Recorder
    from .core.kernels import list_kernels
    from .diagnose.precision.hook import CheckPrecision
    from .diagnose.profile import profile
    from .diagnose.verify.findings import VerificationError
    from .diagnose.verify.hook import Verify
    from .network.definition import Network
    from .network.errors import CannotEvaluate, UndefinedResult
    from .nogpu.mode import NoGpuError
    from .patch.rewrite import PatchError
    from .query.model import RecordingError
    from .record.save_graphs import SaveGraphs
    from .viewer.notebook import load

__all__ = [
    "CannotEvaluate",
    "CheckPrecision",
    "GraphHookError",
    "GraphHookInfo",
    "Network",
    "NoGpuError",
    "PatchError",
    "Phase",
    "Recorder",
    "RecordingError",
    "SaveGraphs",
    "UndefinedResult",
    "VerificationError",
    "Verify",
    "__version__",
    "attach",
    "detach",
    "hooks",
    "list_kernels",
    "load",
    "profile",
    "skip_passes",
]

_HOMES = {
    "CheckPrecision": ".diagnose.precision.hook",
    "CannotEvaluate": ".network.errors",
    "GraphHookError": "._hook_api",
    "GraphHookInfo": "._hook_api",
    "Network": ".network.definition",
    "NoGpuError": ".nogpu.mode",
    "PatchError": ".patch.rewrite",
    "Phase": "._hook_api",
    "Recorder": "._recorder",
    "RecordingError": ".query.model",
    "SaveGraphs": ".record.save_graphs",
    "UndefinedResult": ".network.errors",
    "VerificationError": ".diagnose.verify.findings",
    "Verify": ".diagnose.verify.hook",
    "hooks": "._hook_api",
    "list_kernels": ".core.kernels",
    "load": ".viewer.notebook",
    "profile": ".diagnose.profile",
    "skip_passes": "._hook_api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)


_attach.on_import()
