"""The command that runs a script, a module or a `.pt2` file."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Sequence
from pathlib import Path

from .errors import LaunchError
from .program import check_program
from .shell import command


def module_command(name: str, arguments: Sequence[str]) -> list[str]:
    package = name.partition(".")[0]
    in_folder = importlib.machinery.PathFinder.find_spec(package, [os.getcwd()])
    if not (package and (in_folder or importlib.util.find_spec(package))):
        raise LaunchError(f"There is no module named {name!r}.")
    return [*_python(), "-m", name, *arguments]


def file_command(name: str, arguments: Sequence[str]) -> list[str]:
    """`name` may also be a command that starts Python, such as torchrun."""
    if name == "-":  # the script is on standard input
        return [*_python(), name, *arguments]
    path = Path(name)
    if path.suffix == ".pt2":
        check_program(path)
        return [*_python(), "-m", f"{__package__}.program", name]
    if not path.exists():
        beside_python = shutil.which(name, path=sysconfig.get_path("scripts"))
        found = path.suffix != ".py" and (beside_python or shutil.which(name))
        if not found:
            raise LaunchError(f"{path} does not exist. Check the path.")
        return [found, *arguments]
    if path.is_file():
        _check_script(path)
    return [*_python(), "--", name, *arguments]


def _check_script(path: Path) -> None:
    """Refuse notebooks and data files. Python would run JSON silently, as an expression."""
    if path.suffix.lower() == ".ipynb":
        convert = command("jupyter", "nbconvert", "--to", "script", path)
        raise LaunchError(
            f"{path} is a notebook. Make a script of it with `{convert}`, or pass "
            "graph_hooks=[debugtrt.Recorder(DIR)] in the cell that compiles."
        )
    with path.open("rb") as file:
        is_data = b"\0" in file.read(4096) or path.suffix in (".json", ".jsonl")
    if is_data and path.suffix != ".pyc" and not _is_zip_application(path):
        raise LaunchError(
            f"{path} is neither a Python script nor a .pt2 file. To run a saved model, write it "
            "with torch.export.save."
        )


def _is_zip_application(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not {"__main__.py", "__main__.pyc"}.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return False


def _python() -> list[str]:
    """This interpreter and its flags, except those that would hide our start-up code."""
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    if getattr(sys.__stdout__, "write_through", False):
        flags.append("-u")
    return [sys.executable, *(f for f in flags if f not in ("-I", "-E", "-S"))]
