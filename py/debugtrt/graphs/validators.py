"""Why a converter's capability validator refused a node."""

from __future__ import annotations

import ast
import functools
import linecache
import logging
import ntpath
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from torch.fx import Node

from .code_places import place_of_function

_LOG_CALLS = {
    getattr(logging.Logger, level).__code__
    for level in ("debug", "info", "warning", "error")
}
_LONGEST = 160


def explain_rejection(
    validator: Callable[..., object], node: Node, settings: object
) -> str:
    """The validator's name and line, the condition that refused the node, and what it logged.

    The validator is asked once more, under a profiler that sees where it returns.
    """
    name = getattr(getattr(validator, "func", validator), "__name__", "<lambda>")
    name = "the validator" if name == "<lambda>" else name
    watch = _Watch()
    if sys.getprofile() is None:  # leave the user's own profiler alone
        watch.run(lambda: validator(node, settings))
    said = watch.deciding_return()
    if said is None:
        return f"{name} at {place_of_function(validator) or 'an unknown line'}"
    text = f"{name} at {ntpath.basename(said[0].co_filename)}:{said[1]}"
    if condition := _condition(*said):
        text += f": {condition}"
    if watch.logged:
        text += f"; it logs: {_short(watch.logged[-1])}"
    return text


class _Watch:
    def __init__(self) -> None:
        self.logged: list[str] = []
        self._depth = 0
        self._refusals: list[tuple[int, CodeType, int]] = []  # (depth, code, line)

    def run(self, call: Callable[[], object]) -> None:
        disabled = logging.root.manager.disable
        # Mute logging, since the validator has logged all this once already.
        logging.disable(logging.CRITICAL)
        sys.setprofile(self._note)
        try:
            call()
        finally:
            sys.setprofile(None)
            logging.disable(disabled)

    def _note(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "call":
            self._depth += 1
            if frame.f_code in _LOG_CALLS:
                variables = frame.f_locals
                record = {"msg": variables["msg"], "args": variables["args"]}
                self.logged.append(logging.makeLogRecord(record).getMessage())
        elif event == "return":
            self._depth -= 1
            if (
                value is False
                and self._depth
                and frame.f_globals.get("__name__") != "logging"
            ):
                self._refusals.append((self._depth, frame.f_code, frame.f_lineno))

    def deciding_return(self) -> tuple[CodeType, int] | None:
        """Where the validator returned False, or where its helper did if it just passed that on."""
        found = None
        for wanted, (depth, code, line) in enumerate(reversed(self._refusals), 1):
            if depth != wanted or (found and "/torch/" in code.co_filename):
                break
            found = code, line
            statement = _return_at(code.co_filename, line)[0]
            if statement is not None and not isinstance(statement.value, ast.Call):
                break
        return found


def _condition(code: CodeType, line: int) -> str | None:
    statement, guard = _return_at(code.co_filename, line)
    if statement is None or statement.value is None:
        return None
    if not isinstance(statement.value, ast.Constant):
        return f"`{_short(ast.unparse(statement.value))}` is false"
    if guard is None:
        return None
    truth = "true" if statement in guard.body else "false"
    return f"`{_short(ast.unparse(guard.test))}` is {truth}"


def _return_at(file: str, line: int) -> tuple[ast.Return | None, ast.If | None]:
    """The `return` statement on that line, and the `if` that it is directly in."""
    for statement, guard in _returns(file):
        if statement.lineno <= line <= (statement.end_lineno or 0):
            return statement, guard
    return None, None


@functools.lru_cache(maxsize=8)
def _returns(file: str) -> list[tuple[ast.Return, ast.If | None]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    return [
        (child, parent if isinstance(parent, ast.If) else None)
        for parent in ast.walk(tree)
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Return)
    ]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."
