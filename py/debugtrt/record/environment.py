"""The run, the versions and the GPU that a compile belongs to."""

from __future__ import annotations

import os
import platform
import secrets
import sys

from .._version import __version__
from ..nogpu import mode

# The run of compiles that `debugtrt run` did not start. Forked workers share it.
_THIS_PROCESS = secrets.token_hex(8)


def run_id() -> str:
    """The run's id. Each notebook cell is a run, so that a model passes once it is fixed."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = f"-{shell.execution_count}" if shell else ""
    return os.environ.get("DEBUGTRT_RUN", _THIS_PROCESS + cell)


def versions() -> dict[str, str]:
    """By package. TensorRT's key is "tensorrt" or "tensorrt_rtx", by its flavour."""
    import torch
    import torch_tensorrt

    # isort: split
    import tensorrt  # last: Torch-TensorRT makes this name the flavour that it uses

    rtx = torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx
    return {
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "torch_tensorrt": torch_tensorrt.__version__,
        "tensorrt_rtx" if rtx else "tensorrt": tensorrt.__version__,
        "debugtrt": __version__,
    }


def gpu_name(index: int | None = None) -> str | None:
    """None if engines are built without a GPU."""
    import torch

    if mode.active or not torch.cuda.is_available():
        return None
    return torch.cuda.get_device_name(index)
