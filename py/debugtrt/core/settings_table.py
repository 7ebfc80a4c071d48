"""Compilation settings as text."""

from __future__ import annotations

import dataclasses
import enum
import os
from typing import Any

from .decisions import op_name
from .values import describe


def settings_table(settings: Any) -> list[tuple[str, str, bool]]:
    """(name, value, whether it is the default) for each setting, non-defaults first."""
    defaults = type(settings)()
    rows = []
    for field in dataclasses.fields(settings):
        if field.name != "graph_hooks":
            value, usual = getattr(settings, field.name), getattr(defaults, field.name)
            text = _text(value)
            rows.append((field.name, text, value is usual or text == _text(usual)))
    return sorted(rows, key=lambda row: (row[2], row[0]))


def _text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, (set, frozenset)):
        items = (op_name(item) if callable(item) else str(item) for item in value)
        return f"{{{', '.join(sorted(items))}}}"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, enum.Enum) or type(value).__name__ == "Device":
        return str(value)
    return describe(value)
