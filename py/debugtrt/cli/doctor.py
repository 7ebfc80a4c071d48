"""`doctor`: versions, the GPU, and the state of each edit."""

from __future__ import annotations

import argparse
import platform
from typing import Any

from .._version import __version__
from .terminal import say


def add_commands(commands: Any) -> None:
    summary = "show versions, whether there is a GPU, and the state of each edit"
    parser = commands.add_parser("doctor", help=summary, description=summary)
    parser.set_defaults(command=doctor)


def doctor(arguments: argparse.Namespace) -> int:
    from .._attach import attach
    from ..nogpu import mode
    from ..patch.installed import installed
    from ..patch.rewrite import SUPPORTED, PatchError, rewrite

    say(f"debugtrt        {__version__}, for Torch-TensorRT {SUPPORTED}")
    say(f"Python          {platform.python_version()}")
    package = installed()
    if package is None:
        say("Torch-TensorRT  not installed. Recordings can be read without it.", "red")
        say("To compile, install debugtrt with the extra [rtx] or [tensorrt].")
        return 1
    say(f"Torch-TensorRT  {package.version}")

    problem = None
    try:
        import torch  # noqa: I001
        import torch_tensorrt
        import tensorrt  # last: on TensorRT-RTX, torch_tensorrt provides this name

        flavour = "RTX" if torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx else "classic"
        say(f"TensorRT        {tensorrt.__version__} ({flavour})")
        say(f"torch           {torch.__version__}")
        if mode.active:
            say(
                f"GPU             none: {mode.active.announcement().partition(': ')[2]}"
            )
        else:
            say(f"GPU             {torch.cuda.get_device_name()}")
        attach()
    except PatchError as error:
        problem = str(error)
    except Exception as error:
        problem = (
            f"Torch-TensorRT does not import: {error!r}. Mend its installation first."
        )

    if package.is_fork:
        say("\nThis Torch-TensorRT has the patch built in, so nothing is attached.")
    else:
        feature = None
        for outcome in rewrite(package.read, package.version, tidy=False).outcomes:
            if outcome.feature is not feature:
                feature = outcome.feature
                say(f"\n{feature.name}", "bold")
            state = (
                "applied" if outcome.state == "fits" and not problem else outcome.state
            )
            style = {"does not fit": "red", "not needed": "dim"}.get(state)
            say(f"  {state:<12}  {outcome.place}  {outcome.edit}", style)
    say(f"\n{problem or 'All is well.'}", "red" if problem else "green")
    return 1 if problem else 0
