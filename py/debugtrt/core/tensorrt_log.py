"""Collect TensorRT's warnings and errors, whatever the log level is."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Messages = list[tuple[str, str]]

_WARNING = 2  # in ILogger.Severity, where the more severe come first
_LISTENING: list[int] = []  # threads


@contextmanager
def tensorrt_log() -> Iterator[Messages]:
    """Gives a list that gains (severity, text) for each message inside the block."""
    from torch_tensorrt.logging import MESSAGE_LISTENERS

    thread = threading.get_ident()
    messages: Messages = []

    def note(severity: Any, text: str) -> None:
        # The builder also logs from threads of its own. Their messages can be put down
        # to this build only if no other thread is building.
        ours = threading.get_ident() == thread or set(_LISTENING) == {thread}
        if ours and int(severity) <= _WARNING:
            messages.append((severity.name.lower(), text))

    _LISTENING.append(thread)
    MESSAGE_LISTENERS.append(note)
    try:
        yield messages
    finally:
        MESSAGE_LISTENERS.remove(note)
        _LISTENING.remove(thread)
