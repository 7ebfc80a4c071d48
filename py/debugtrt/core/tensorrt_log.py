"""Collect TensorRT's warnings and errors, whatever the log level is."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Messages = list[tuple[str, str]]

_LOGGER_NAME = "torch_tensorrt [TensorRT Conversion Context]"
_WARNING = 2  # in ILogger.Severity, where the more severe come first
_LISTENING: list[int] = []  # threads


@contextmanager
def tensorrt_log(quiet: bool = False) -> Iterator[Messages]:
    """Gives a list that gains (severity, text). If `quiet`, nothing is logged meanwhile."""
    from torch_tensorrt.logging import MESSAGE_LISTENERS

    thread = threading.get_ident()
    messages: Messages = []

    def note(severity: Any, text: str) -> None:
        # The builder logs from threads of its own. Whose those are is known only while
        # a single thread listens.
        ours = threading.get_ident() == thread or set(_LISTENING) == {thread}
        if ours and int(severity) <= _WARNING:
            messages.append((severity.name.lower(), text))

    logger = logging.getLogger(_LOGGER_NAME)
    was_disabled, logger.disabled = logger.disabled, logger.disabled or quiet
    _LISTENING.append(thread)
    MESSAGE_LISTENERS.append(note)
    try:
        yield messages
    finally:
        MESSAGE_LISTENERS.remove(note)
        _LISTENING.remove(thread)
        logger.disabled = was_disabled
