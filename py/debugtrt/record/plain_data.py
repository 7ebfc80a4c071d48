"""Make what other code hands us safe to record: plain JSON, with no tensor's values."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from ..format.checking import MAX_DEPTH
from ..format.tensor_text import without_values
from ..graphs.hook_api import brief

MAX_TEXT = 20_000
_MAX_ITEMS = 100_000  # in one finding


def outside_text(text: object) -> str:
    """The text of an exception or a log message, cut short and without tensor values."""
    try:
        return without_values(str(text))[:MAX_TEXT]
    except Exception:  # an exception's own __str__ can raise
        return f"<{type(text).__name__}>"


def plain_finding(finding: object) -> dict[str, Any]:
    """A finding as a plain dict. A hook can append anything, but the reader takes only dicts."""
    plain = _plain(finding, itertools.count(), ())
    return plain if isinstance(plain, dict) else {"message": str(plain)}


def _plain(value: Any, count: Iterator[int], within: tuple[int, ...]) -> Any:
    if next(count) > _MAX_ITEMS or len(within) > MAX_DEPTH - 4 or id(value) in within:
        return "..."
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < 2**64 else "<int>"
    if isinstance(value, numbers.Real):
        return float(value)
    inner = (*within, id(value))
    if isinstance(value, Mapping):
        return {
            str(_plain(key, count, inner)): _plain(item, count, inner)
            for key, item in itertools.islice(value.items(), _MAX_ITEMS)
        }
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_plain(v, count, inner) for v in itertools.islice(value, _MAX_ITEMS)]
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return brief(value)
    try:
        # Lists stay: Verify shows a few right and wrong results on purpose.
        return without_values(str(value), lists=False)[:MAX_TEXT]
    except Exception:
        return f"<{type(value).__name__}>"
