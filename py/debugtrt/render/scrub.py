"""Take code and folders out of a line of text, for `--no-source`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..format.sharing import LEFT_OUT

_SHORTEST = 8  # a line such as `x` or `)` is in every message, and gives nothing away
_ENOUGH = 60  # characters that identify a text, even if a message cuts it short
# Code in backticks. A lone name or a debugtrt command is not the user's code, and stays.
_IN_BACKTICKS = re.compile(r"`(?![\w.]+(?:\(\))?`|debugtrt )[^`]*(?:`|$)|(`[^`]*`)")
_CONDITION = re.compile(r"`[^`]*` is (?:true|false).*")
_WORD = r"""[^\s'"`<>|]"""
_SLASHED = re.compile(
    rf"""(?P<layer>\]-\[[^\[\]]*)
    | (?<!\w)(?P<quote>['"])(?P<quoted>(?:(?!(?P=quote)).)*?[/\\].*?)(?:(?P=quote)|$)
    # A folder's name can have spaces: take a few words more, if a slash follows them.
    | (?P<bare>(?<![^\s'"`<>|=(\[{{,])[^\s'"`<>|=(\[{{,/\\]*[/\\]{_WORD}*
        (?:(?:\ [^\s'"`<>|/\\]+){{0,4}}?\ [^\s'"`<>|/\\\[]+[/\\]{_WORD}*)*)""",
    re.VERBOSE,
)
_CODE_FILE = re.compile(r"[/\\]([\w.-]+\.(?:py|cpp|cc|cu|h)(?::\d+)*)$")
_NO_PATH = re.compile(r"[\d./*]+|\w/\w|and/or|\w+/s")


class Scrubber:
    """Scrubs text. `names` (of nodes, modules and layers) stay, and `private` texts are removed."""

    def __init__(self, names: Iterable[str], private: Iterable[str]) -> None:
        self._names = set(names)
        known = {text.strip() for text in private} - self._names
        self._private = {text[:_ENOUGH] for text in known if len(text) >= _SHORTEST}
        self._done: dict[str, str] = {}

    def __call__(self, text: str) -> str:
        if text in self._names:
            return text
        if text not in self._done:
            self._done[text] = self._scrub(text)
        return self._done[text]

    def _scrub(self, text: str) -> str:
        # Keep only the first line, since tracebacks quote code in the later lines.
        text = text.strip().partition("\n")[0]
        # Cut to the end of the line, since only the start of a private text may be known.
        if starts := [text.index(x) for x in self._private if x in text]:
            text = text[: min(starts)] + LEFT_OUT
        text = _CONDITION.sub(LEFT_OUT, text)
        text = _IN_BACKTICKS.sub(lambda found: found[1] or LEFT_OUT, text)
        return _SLASHED.sub(self._without_folder, text)

    def _without_folder(self, found: re.Match[str]) -> str:
        whole = found["quoted"] or found["bare"]
        if found["layer"] or self._is_harmless(whole):
            return found[0]
        path = whole.rstrip(".,:;)]}")
        file = _CODE_FILE.search(path)
        quote = found["quote"] or ""
        return f"{quote}{file[1] if file else '[path]'}{whole[len(path) :]}{quote}"

    def _is_harmless(self, text: str) -> bool:
        """Whether text with a slash is no path: a fraction, or a layer name's `module/node`."""
        text = text.rstrip(".,:;)]}")
        module, _, rest = text.partition("/")
        starts = (rest[:end] for end in range(1, min(len(rest), 200) + 1))
        is_label = module in self._names and any(x in self._names for x in starts)
        simple = re.fullmatch(r"[\w.#]+", rest) is not None
        return _NO_PATH.fullmatch(text) is not None or (is_label and simple)
