"""Log records that one compile can switch on without touching any level or handler.

Levels and handlers belong to the process: changing them would reach other threads'
compiles, and would have to be undone.
"""

from __future__ import annotations

import logging
import sys

from .scope import current_scope


def _in_debug_compile() -> bool:
    run = current_scope().run
    return run is not None and run.settings.debug


def is_on(logger: logging.Logger, level: int) -> bool:
    return _in_debug_compile() or logger.isEnabledFor(level)


def emit(logger: logging.Logger, level: int, message: str, force: bool = False) -> None:
    """Log `message`; in a compile with `debug=True`, or with `force`, whatever the levels are."""
    if not (force or _in_debug_compile()):
        logger.log(level, "%s", message, stacklevel=2)
        return
    file, line, function, _ = logger.findCaller(stacklevel=2)
    record = logger.makeRecord(
        logger.name, level, file, line, "%s", (message,), None, function
    )
    if _reaches_a_handler(logger, level):
        logger.handle(record)
    else:
        print(logging.Formatter(logging.BASIC_FORMAT).format(record), file=sys.stderr)


def _reaches_a_handler(logger: logging.Logger, level: int) -> bool:
    current: logging.Logger | None = None if logger.disabled else logger
    while current:
        for handler in current.handlers:
            if handler.level <= level and not isinstance(handler, logging.NullHandler):
                return True
        current = current.parent if current.propagate else None
    return False
