"""`doctor`: versions, the GPU, and all that is patched."""

from __future__ import annotations

import argparse
import platform
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._version import __version__
from ..render.terminal import say, say_lines
from .options import add_command

if TYPE_CHECKING:
    from ..patch.rewrite import Rewrite


def add_commands(commands: Any) -> None:
    summary = "show versions, whether there is a GPU, and all that is patched"
    add_command(commands, "doctor", doctor, summary)


def doctor(arguments: argparse.Namespace) -> int:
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

    problem, left_out = _import_and_attach(), 0
    try:
        result = rewrite(package, is_live=True)
    except PatchError as error:
        problem = problem or str(error)
    else:
        _list_edits(result, attached=problem is None)
        left_out = len(result.left_out())
    _list_other_patches()
    problem = problem or mode.machine_problem()

    if problem:
        say_lines(f"\n{problem}", "red")
    elif left_out:
        say_lines(
            f"\nAttached, with {left_out} optional edit(s) left out: see the list above. "
            "Without them, hooks miss some stages, or the partition report lacks some reasons.",
            "yellow",
        )
    else:
        say_lines("\nAll is well.", "green")
    return 1 if problem else 0


def _import_and_attach() -> str | None:
    """Print the versions that need an import. Returns what went wrong, if anything."""
    from ..attach.state import attach
    from ..nogpu import mode
    from ..patch.rewrite import PatchError
    from ..record.environment import gpu_name, versions

    try:
        found = versions()
        rtx = found.get("tensorrt_rtx")
        flavour = f"{rtx} (RTX)" if rtx else f"{found['tensorrt']} (classic)"
        say(f"TensorRT        {flavour}")
        say(f"torch           {found['torch']}")
        why = (
            f": {mode.active.announcement().partition(': ')[2]}" if mode.active else ""
        )
        say(f"GPU             {gpu_name() or f'none{why}'}")
        attach()
    except PatchError as error:
        return str(error)
    except Exception as error:
        return mode.machine_problem() or (
            f"Torch-TensorRT does not import: {error!r}. Mend its installation first."
        )
    return None


def _list_edits(result: Rewrite, attached: bool) -> None:
    from ..patch.table import FEATURES

    if len(result.built_in) == len(FEATURES):
        say_lines(
            "\nThis Torch-TensorRT has the patch built in, so no edit is attached."
        )
        return
    for feature in FEATURES:
        if feature in result.built_in:
            say_lines(f"\n{feature.name}: built in", "bold")
            continue
        say_lines(f"\n{feature.name}", "bold")
        for fit in (fit for fit in result.fits if fit.feature is feature):
            state = "applied" if fit.state == "fits" and attached else fit.state
            style = {"does not fit": "red", "left out": "yellow", "not needed": "dim"}
            say(f"  {state:<12}  {fit.place}  {fit.edit}", style.get(state))


def _list_other_patches() -> None:
    from ..nogpu import mode

    if "torch" in sys.modules:
        from ..attach import core_patches, dynamo_watch, early_failures, wishes
        from ..patch import helper_frames

        if helper_frames.is_installed():
            _list_applied("helper functions' lines", helper_frames.PATCHED)
            _list_applied("what debugtrt adds to the hooks", core_patches.PATCHED)
            early = early_failures.PATCHED
            _list_applied("recording failures before the first stage", early)
            _list_applied("telling Verify what you asked for", wishes.PATCHED)
            _list_applied("recording graph breaks and recompiles", dynamo_watch.patched)
    _list_applied("the no-GPU mode", mode.patched())


def _list_applied(purpose: str, names: Sequence[str]) -> None:
    if names:
        say_lines(f"\n{purpose}", "bold")
    for name in names:
        say(f"  applied       {name}")
