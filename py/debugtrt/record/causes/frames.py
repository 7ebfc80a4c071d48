"""What the frames of a traceback say about a failure."""

from __future__ import annotations

import ast
import functools
import linecache
import ntpath
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from torch.fx import Node

from ...format.call_stacks import package_of
from ...format.from_core import SourceLine
from ...graphs.hook_api import identities, is_library_file

Frame = tuple[FrameType, int]
# The message for a tensor with no shape. Its wording depends on TensorRT's version.
_NO_SHAPE = re.compile(r"Could not get tensor shape|__len__\(\) should return >= 0")


def frames_of(error: BaseException | None) -> list[Frame]:
    """The frames of `error`, outermost first, and then those of the errors that caused it."""
    frames: list[Frame] = []
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        frames += traceback.walk_tb(error.__traceback__)
        error = error.__cause__
    return frames


def place_of(frame: Frame) -> str:
    code = frame[0].f_code
    return f"{ntpath.basename(code.co_filename)}:{frame[1]}, in {code.co_name}"


def raised_at(error: BaseException) -> Frame | None:
    """The innermost frame of Torch-TensorRT or of the user's own passes and converters.

    The helpers that all converters share are skipped, since they only report a converter's mistake.
    """
    for frame in reversed(frames_of(error)):
        file = frame[0].f_code.co_filename
        if "torch_tensorrt" in Path(file).parts:
            if Path(file).name != "converter_utils.py":
                return frame
        elif is_users(file):
            return frame
    return None


def in_a_validator(error: BaseException) -> bool:
    """Whether the converter registry was asking about a node, in code outside itself."""
    files = [Path(frame.f_code.co_filename).name for frame, _ in frames_of(error)]
    return "_ConverterRegistry.py" in files and files[-1] != "_ConverterRegistry.py"


@functools.lru_cache(maxsize=1024)
def is_users(file: str) -> bool:
    installed = package_of(SourceLine(file, 0, ""))
    return not (
        installed or is_library_file(file) or is_ours(file) or is_generated(file)
    )


def is_generated(file: str) -> bool:
    """Whether the code has no file of its own. An IPython cell counts as the user's code."""
    return file.startswith("<") and not file.startswith("<ipython-input-")


def is_ours(file: str) -> bool:
    return Path(file).is_relative_to(Path(__file__).parents[2])


def interpreter_in(error: BaseException) -> Any:
    """The `TRTInterpreter` that was converting, if one was."""
    owners = (frame.f_locals.get("self") for frame, _ in frames_of(error))
    return next((o for o in owners if type(o).__name__ == "TRTInterpreter"), None)


def asked_for_a_shape(error: BaseException) -> list[object]:
    """If TensorRT had no shape to give, each variable whose shape the last line reads."""
    if not _NO_SHAPE.search(str(error)):
        return []
    frame, line = frames_of(error)[-1]
    text = linecache.getline(frame.f_code.co_filename, line)
    names = dict.fromkeys(re.findall(r"(?<![\w.])(\w+)\.shape\b", text))
    return [frame.f_locals.get(name) for name in names]


def node_in_hand(
    error: BaseException, nodes: Mapping[str, Node]
) -> tuple[str, str] | None:
    """(key, evidence) for the node that the failing code was working on.

    A variable that merely holds a node may be left over from earlier work. So it counts only
    as the variable of a loop that is still running, a parameter, or a name in the statement
    that raised. The outermost wins: inner frames look at that node's neighbours.
    """
    keys = {(id(node.graph), node.name): key for key, node in nodes.items()}
    frames = frames_of(error)
    for frame in frames:
        for name in _names_in_use(frame, innermost=frame is frames[-1]):
            node = frame[0].f_locals.get(name)
            if isinstance(node, Node) and node.op != "output":
                for identity in identities(node):
                    if identity in keys:
                        return keys[identity], f"it is `{name}` at {place_of(frame)}"
    return None


def _names_in_use(frame: Frame, innermost: bool) -> Iterator[str]:
    code, line = frame[0].f_code, frame[1]
    around = [
        statement
        for statement in statements_in(code.co_filename)
        if code.co_firstlineno
        <= statement.lineno
        <= line
        <= (statement.end_lineno or 0)
    ]
    for statement in reversed(around):
        if isinstance(statement, ast.For):
            body = statement.body  # in its `else`, the loop is over
            if body[0].lineno <= line <= (body[-1].end_lineno or 0):
                yield from _names(statement.target)
    if code.co_name.startswith("<") and code.co_name != "<module>":
        yield from code.co_varnames  # a comprehension or a lambda has no leftovers
    yield from code.co_varnames[: code.co_argcount]
    if around and innermost and not hasattr(around[-1], "body"):
        yield from _names(around[-1])


def _names(tree: ast.AST) -> Iterator[str]:
    return (part.id for part in ast.walk(tree) if isinstance(part, ast.Name))


@functools.lru_cache(maxsize=32)
def statements_in(file: str) -> list[ast.stmt]:
    """The file's statements, outer ones before inner ones. Empty if it can't be parsed."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    return [part for part in ast.walk(tree) if isinstance(part, ast.stmt)]
