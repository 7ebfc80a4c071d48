"""See what Torch-TensorRT does to a model, and where each node, layer or error came from.

Importing this package imports no torch. It attaches to Torch-TensorRT at once if that is
imported already, and otherwise when it is.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._version import __version__
from .attach.state import attach, detach, on_import

if TYPE_CHECKING:
    from .attach.extensions import hooks, skip_passes
    from .checks.precision.hook import CheckPrecision
    from .checks.profile import profile
    from .checks.verify.findings import VerificationError
    from .checks.verify.hook import Verify
    from .graphs.hook_api import GraphHookError, GraphHookInfo, Phase
    from .graphs.hook_api.kernels import list_kernels
    from .network.definition import Network
    from .network.errors import CannotEvaluate, UndefinedResult
    from .nogpu.mode import NoGpuError
    from .patch.rewrite import PatchError
    from .query.model import RecordingError
    from .record.recorder import Recorder
    from .record.save_graphs import SaveGraphs
    from .render.notebook import load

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
    "CheckPrecision": ".checks.precision.hook",
    "CannotEvaluate": ".network.errors",
    "GraphHookError": ".graphs.hook_api",
    "GraphHookInfo": ".graphs.hook_api",
    "Network": ".network.definition",
    "NoGpuError": ".nogpu.mode",
    "PatchError": ".patch.rewrite",
    "Phase": ".graphs.hook_api",
    "Recorder": ".record.recorder",
    "RecordingError": ".query.model",
    "SaveGraphs": ".record.save_graphs",
    "UndefinedResult": ".network.errors",
    "VerificationError": ".checks.verify.findings",
    "Verify": ".checks.verify.hook",
    "hooks": ".attach.extensions",
    "list_kernels": ".graphs.hook_api.kernels",
    "load": ".render.notebook",
    "profile": ".checks.profile",
    "skip_passes": ".attach.extensions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)


on_import()
