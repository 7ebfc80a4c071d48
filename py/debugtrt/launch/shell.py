"""Commands that debugtrt prints for the user to paste."""

from __future__ import annotations

import os
import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\+-]+")


def command(*words: str | os.PathLike[str], platform: str = sys.platform) -> str:
    """One line that this platform's shell splits back into `words`."""
    quote = _for_windows if platform == "win32" else shlex.quote
    return " ".join(quote(os.fspath(word)) for word in words)


def _for_windows(word: str) -> str:
    """Quote for cmd.exe, which knows only double quotes and needs them round `&` and spaces."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # Backslashes escape only a quote, the closing one included. A doubled quote stands
    # for one, and keeps cmd.exe inside the quoted text.
    word = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
    return f'"{word}"'
