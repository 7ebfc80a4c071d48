"""The files for the user: the script, the text of a bug report, and any data it needs."""

from __future__ import annotations

import os
import platform
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...format.findings import Finding
from ...format.from_core import printable
from ...nogpu import mode
from ...record.environment import gpu_name, versions
from ...record.journal import writable_folder
from .outcome import ReduceError, public_message, step_of

if TYPE_CHECKING:
    from .script import Script

SCRIPT, REPORT, TENSORS = "repro.py", "report.md", "tensors.pt"
PROGRESS = "progress.json"


def check_folder(folder: Path, resume: bool = False) -> None:
    unfinished = (folder / PROGRESS).is_file()
    if resume and not unfinished:
        raise ReduceError(f"{folder} holds no unfinished search. Leave --resume out.")
    for name in () if resume else (SCRIPT, REPORT, TENSORS, PROGRESS):
        if os.path.lexists(folder / name):
            go_on = " Or go on with that search: --resume." if unfinished else ""
            raise ReduceError(
                f"{folder / name} exists. Move it, or choose another folder.{go_on}"
            )
    writable_folder(folder)


def save(folder: Path, script: Script, report: str) -> None:
    """Write the files. Each is replaced whole, so that a kill leaves a script that runs."""
    import torch

    partial = folder / f".partial-{os.getpid()}"
    try:
        if script.tensors:
            with partial.open("wb") as file:
                torch.save(dict(script.tensors), file)
            partial.replace(folder / TENSORS)
        for name, text in ((SCRIPT, script.text), (REPORT, report)):
            partial.write_text(text, encoding="utf-8")
            partial.replace(folder / name)
        if not script.tensors:
            (folder / TENSORS).unlink(missing_ok=True)
    finally:
        partial.unlink(missing_ok=True)


def about_data(script: Script) -> str:
    """Sentences that tell the user which of their own data the files hold."""
    said = []
    if script.tensors:
        said.append(
            f"The failure did not occur with random tensors, so {TENSORS} holds the model's own "
            f"values of {', '.join(script.tensors)}."
        )
    if script.own:
        said.append(
            f"Round numbers could not be used for {', '.join(script.own)}, so for those the script "
            "has the model's own numbers or strings."
        )
    if script.imports:
        said.append(
            "The script has the path of each file that was given with --import."
        )
    if said:
        return " ".join([*said, "Check that you may share them."])
    return (
        "The script holds none of the model's weights or inputs: its tensors are random, "
        "and its numbers are rounded."
    )


def bug_report(
    failure: Finding, script: Script, ops: int, original: int, lines: Sequence[str] = ()
) -> str:
    """`lines` say where in the model the script's ops were written."""
    from .literals import keywords

    def block(lines: Sequence[str]) -> str:
        """A code block. It is indented, since text could break out of a fenced block.

        Control characters are spelled out: the report is printed as well as rendered.
        """
        shown = map(printable, "\n".join(lines).split("\n"))
        return textwrap.indent("\n".join(shown), "    ")

    frames = failure.facts.get("traceback")
    sections = [
        "## What happens",
        block([f"{failure.kind} in {step_of(failure)}", public_message(failure)]),
        *(["## Traceback", block(frames)] if frames else []),
        *(["## Where the ops are in the model", block(lines)] if lines else []),
        "## To reproduce",
        f"Run this script. It has {ops} of the {original} ops of the model that failed.",
        about_data(script),
        block([script.text]),
        "## Settings",
        block(keywords(script.options) or ["all at their defaults"]),
        "## Versions",
        block(_versions()),
    ]
    return "\n\n".join(sections) + "\n"


def _versions() -> list[str]:
    import torch

    if mode.active is None:
        gpu = f"{gpu_name()}, CUDA {torch.version.cuda}"
    else:
        capability = ".".join(map(str, mode.active.capability))
        gpu = (
            f"none; engines were built for compute capability {capability} and not run"
        )
    system = f"{platform.system()} {platform.machine()}"
    packages = (f"{name} {version}" for name, version in versions().items())
    return [*packages, f"System: {system}", f"GPU: {gpu}"]
