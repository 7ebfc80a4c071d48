"""The files of the fork: the edited ones, tidied as upstream would, and a copy of core/."""

from __future__ import annotations

import ast
import difflib
import functools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath

import black
from black.mode import TargetVersion

from .edits import Place
from .fork_modules import FORK_FOLDER, FORK_PACKAGE, core_module
from .imports import update_imports
from .installed import Package
from .rewrite import PatchError, rewrite
from .source import NoFit, SourceFile
from .table import FEATURES, Feature

Files = dict[str, str | None]  # the new text by path, or None to delete the file

# Where the real classes are that `core/protocols.py` stands in for.
_STAND_INS = {
    "CompilationSettings": "torch_tensorrt.dynamo._settings",
    "ConversionContext": "torch_tensorrt.dynamo.conversion._ConversionContext",
}
_DEFINITION = re.compile(r"(?<=\n)\n\n(?=@|def |class )")  # the gap before a definition


def fork_files(package: Package, features: Sequence[Feature] = FEATURES) -> Files:
    """What `features` change, by path under torch_tensorrt/. Raises PatchError."""
    if package.is_fork:
        raise PatchError(
            "This Torch-TensorRT is patched already. Start from a stock one."
        )
    result = rewrite(package, features)
    result.check()
    imports = result.imports()

    files: Files = {}
    for path in dict.fromkeys(fit.place.file for fit in result.applied()):
        source = result.sources[path]
        original = "\n".join(source.lines)
        patched = "\n".join(line.text for line in source.render())
        needed = {
            name: (FORK_PACKAGE + module).rstrip(".")
            if module.startswith(".")
            else module
            for name, module in imports.get(path, {}).items()
        }
        try:
            files[path] = _tidied(original, patched, tuple(needed.items()))
        except (SyntaxError, ValueError) as error:
            raise PatchError(
                f"{path} is not valid Python with the patch ({error}). Nothing was "
                "changed. Check that it is without."
            ) from None
    for name in ("__init__", *(m for feature in features for m in feature.modules)):
        files[f"{FORK_FOLDER}/{name}.py"] = formatted(
            _with_real_classes(core_module(name))
        )
    for place in (place for feature in features for place in feature.obsolete):
        _remove_if_unused(place, package, files)
    return files


def _with_real_classes(text: str) -> str:
    def imports(found: re.Match[str]) -> str:
        homes = sorted((_STAND_INS[name], name) for name in found[1].split(", "))
        return "".join(f"    from {home} import {name}\n" for home, name in homes)

    return re.sub(r"    from \.protocols import (.*)\n", imports, text)


def _remove_if_unused(place: Place, package: Package, files: Files) -> None:
    """Remove a module or a function of upstream's, unless the package still mentions it."""

    def text_of(path: str) -> str:
        return files.get(path, package.read(path)) or ""

    word = place.qualname or PurePath(place.file).stem
    others = set(package.files_with(word)) - {place.file}
    text = text_of(place.file)
    if not text or any(re.search(rf"\b{word}\b", text_of(path)) for path in others):
        return
    if not place.qualname:
        files[place.file] = None
        return
    source = SourceFile(place.file, text)
    with suppress(NoFit):
        function = source.body(word).node
        assert not isinstance(function, ast.Module)
        source.remove(function)
        shorter = "\n".join(line.text for line in source.render())
        if not re.search(rf"\b{word}\b", shorter):
            files[place.file] = _tidied(text, shorter, ())


@functools.lru_cache(maxsize=128)  # each commit of a series asks again
def formatted(text: str) -> str:
    """`text` as upstream's black would leave it."""
    # As in upstream's pyproject.toml, whose oldest target decides the layout.
    return black.format_str(text, mode=black.Mode(target_versions={TargetVersion.PY38}))


@functools.lru_cache(maxsize=128)
def _tidied(original: str, patched: str, needed: tuple[tuple[str, str], ...]) -> str:
    return _format_changes(original, update_imports(original, patched, dict(needed)))


def _format_changes(original: str, patched: str) -> str:
    """Format what changed and no more, since upstream's black may be another version."""
    before, after = _DEFINITION.split(original), _DEFINITION.split(patched)
    if len(before) != len(after):
        return _format_part(original, patched)
    # Black is slow, and most definitions are the same as in the last commit.
    return "\n\n".join(map(_format_part, before, after))


@functools.lru_cache(maxsize=2048)
def _format_part(original: str, patched: str) -> str:
    if patched == original:
        return patched
    lines, everything = patched.splitlines(keepends=True), formatted(patched)
    edited = _hunks(original.splitlines(keepends=True), lines)
    tidy = everything.splitlines(keepends=True)
    for first, last, start, end in reversed(_hunks(lines, tidy)):
        if any(first <= high + 1 and low - 1 <= last for *_, low, high in edited):
            lines[first:last] = tidy[start:end]
    text = "".join(lines)
    with suppress(SyntaxError):  # a hunk may hold only part of a statement
        if ast.dump(ast.parse(text)) == ast.dump(ast.parse(patched)):
            return text
    return everything


def _hunks(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    """(first, last) in `old` and (first, last) in `new`, for each stretch that differs."""
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [step[1:] for step in steps if step[0] != "equal"]


def unified_diff(files: Files, read: Callable[[str], str | None]) -> str:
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
