"""Where the converter or the pass behind a node is written."""

from __future__ import annotations

import inspect
import ntpath
from collections.abc import Callable
from types import CodeType
from typing import Any

from .hook_api import is_library_file


def _code_of(function: Callable[..., Any] | None) -> CodeType | None:
    inner = function and inspect.unwrap(getattr(function, "func", function))
    return getattr(inner, "__code__", None)


def place_of_function(function: Callable[..., Any] | None) -> str | None:
    """`file.py:LINE` of its `def`, below any decorators."""
    code = _code_of(function)
    if code is None:
        return None
    try:
        lines = inspect.getsourcelines(code)[0]
    except OSError:
        lines = []
    starts = (at for at, line in enumerate(lines) if line.lstrip().startswith("def "))
    return (
        f"{ntpath.basename(code.co_filename)}:{code.co_firstlineno + next(starts, 0)}"
    )


def is_users_own(function: Callable[..., Any] | None) -> bool:
    code = _code_of(function)
    return code is not None and not is_library_file(code.co_filename)
