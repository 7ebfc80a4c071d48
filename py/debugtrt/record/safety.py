"""What keeps the hooks that write files from ever failing a compile."""

from __future__ import annotations

import logging
from pathlib import Path

_LOGGER = logging.getLogger("debugtrt")


def warn_of_failure(what: str, folder: Path, error: Exception) -> None:
    expected = isinstance(error, OSError)
    _LOGGER.warning(
        "%s in %s stops here: %s. The compile goes on. %s",
        what,
        folder,
        error,
        "Free some space, or choose another folder."
        if expected
        else "Please report this.",
        exc_info=not expected,
    )
