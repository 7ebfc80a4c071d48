"""The files of the fork: the edited ones, tidied as upstream would, and a copy of core/."""

from __future__ import annotations

import ast
import difflib
import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import black
from black.mode import TargetVersion

from .._fork import FORK_FOLDER, FORK_PACKAGE
from .imports import update_imports
from .installed import Package
from .rewrite import PatchError, rewrite
from .table import FEATURES, Feature

Files = dict[str, str | None]  # path -> new text, or None to delete it

_CORE = Path(__file__).parents[1] / "core"
# As in upstream's pyproject.toml, whose oldest target decides the layout.
_STYLE = black.Mode(target_versions={TargetVersion.PY38})


def fork_files(package: Package, features: Sequence[Feature] = FEATURES) -> Files:
    """What `features` change, by path under torch_tensorrt/. Raises PatchError."""
    if package.is_fork:
        raise PatchError(
            "This Torch-TensorRT is patched already. Start from a stock one."
        )
    result = rewrite(package.read, package.version, features)
    result.check()
    imports = result.imports()

    files: Files = {}
    for path, source in result.sources.items():
        original = "\n".join(source.lines)
        patched = "\n".join(line.text for line in source.render())
        needed = {
            name: FORK_PACKAGE + module if module.startswith(".") else module
            for name, module in imports.get(path, {}).items()
        }
        try:
            tidied = update_imports(original, patched, needed)
            files[path] = _format_changes(original, tidied) if patched else None
        except (SyntaxError, ValueError) as error:
            raise PatchError(
                f"{path} is not valid Python with the patch ({error}). Nothing was "
                "changed. Check that it is without."
            ) from None
    for name in ("__init__", *(m for feature in features for m in feature.modules)):
        text = (_CORE / f"{name}.py").read_text(encoding="utf-8")
        files[f"{FORK_FOLDER}/{name}.py"] = formatted(text)
    return files


@functools.lru_cache(maxsize=128)  # each commit of a series asks again
def formatted(text: str) -> str:
    return black.format_str(text, mode=_STYLE)


@functools.lru_cache(maxsize=128)
def _format_changes(original: str, patched: str) -> str:
    """Format what changed and no more, since upstream's black may be another version."""
    lines, everything = patched.splitlines(keepends=True), formatted(patched)
    edited = _hunks(original.splitlines(keepends=True), lines)
    tidy = everything.splitlines(keepends=True)
    for first, last, start, end in reversed(_hunks(lines, tidy)):
        if any(first <= high + 1 and low - 1 <= last for *_, low, high in edited):
            lines[first:last] = tidy[start:end]
    text = "".join(lines)
    with suppress(SyntaxError):  # if half of a statement was taken
        if ast.dump(ast.parse(text)) == ast.dump(ast.parse(patched)):
            return text
    return everything


def _hunks(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """(first, last) in `old` and (first, last) in `new`, for each stretch that differs."""
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [step[1:] for step in steps if step[0] != "equal"]


def unified_diff(
    files: Mapping[str, str | None], read: Callable[[str], str | None]
) -> str:
    """A patch that `git apply` takes."""
    lines: list[str] = []
    for path, new in sorted(files.items()):
        old = read(path)
        before, after = ((text or "").splitlines(keepends=True) for text in (old, new))
        source = "/dev/null" if old is None else f"a/{path}"
        target = "/dev/null" if new is None else f"b/{path}"
        for line in difflib.unified_diff(before, after, source, target):
            ended = line.endswith("\n")
            lines.append(line if ended else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
