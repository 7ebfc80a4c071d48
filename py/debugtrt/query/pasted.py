"""Recognise pasted text: an error, a finding, a logged line, or the names in a message.

The HTML report is given the `Clue`s, and matches them in `render/page/pasted.js` as this module
does. tests/render/test_search.py checks that the two agree.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .failure import explain_failure, explain_finding
from .model import Compile, RecordedStage

# Spelled out, since Python and JavaScript differ in what they take for a space.
_SPACES = re.compile(r"[\x00-\x20\x85\xa0\u2028\u2029\ufeff]+")
# What a recording holds in place of a tensor's values.
_LEFT_OUT = re.compile(r"<\([^<>]*\)@[\w?]+>|<values?>")
_BLAME = re.compile(r"While executing %.*?kwargs = \{")
_METADATA = re.compile(r'\bnode=(\w+)(?:;source=([^;"]+?:\d+))?', re.ASCII)
_FRAME = re.compile(r'File "([^"]+)", line (\d{1,9})', re.ASCII)
_WHOLE = 10**9


class Clue(NamedTuple):
    """A message of a compile, ready for matching. A phrase is a line, split at its tensors."""

    kind: str  # "failure", "finding" or "logged"
    stage: int
    place: int  # its index among the stage's findings or messages
    keys: list[list[str]]  # the text must hold at least one of these phrases
    support: list[list[str]]  # phrases that tell apart clues with the same key
    whole: str
    blame: str | None  # the line in which torch.fx names the node that it was running


def squeeze(text: str) -> str:
    """Collapse whitespace, since terminals and bug trackers rewrap text."""
    return _SPACES.sub(" ", text).strip(" ")


def clues(compile_: Compile) -> Iterator[Clue]:
    if compile_.status != "compiled":
        yield _about_ending(compile_)
    for stage in compile_.stages:
        for place, finding in enumerate(stage.findings):
            if finding.message and not compile_.was_stopped_by(finding):
                answer = explain_finding(compile_.number, finding)
                yield _clue(
                    "finding", stage.index, place, [answer.headline], answer.text
                )
        yield from _about_log(stage)


def _about_ending(compile_: Compile) -> Clue:
    answer = explain_failure(compile_)
    keys, rest = [answer.headline], answer.text
    if (error := compile_.raised) is not None:
        first = error.message.strip().partition("\n")[0]
        # A message of one word, such as a KeyError's, is part of many other texts.
        keys += [first] if " " in first else []
        keys += [f"{error.type}: {first}", *error.tensorrt]
        rest = "\n".join([f"{error.type}: {error.message}", *error.tensorrt, rest])
    return _clue("failure", len(compile_.stages) - 1, 0, keys, rest)


def _about_log(stage: RecordedStage) -> Iterator[Clue]:
    places = {text: place for place, (_, text) in enumerate(stage.messages)}
    for text, place in places.items():
        yield _clue("logged", stage.index, place, [text], text)


def _clue(kind: str, stage: int, place: int, keys: list[str], whole: str) -> Clue:
    def phrases(lines: Iterable[str]) -> list[list[str]]:
        cut = (_LEFT_OUT.split(line) for line in dict.fromkeys(map(squeeze, lines)))
        return [pieces for found in cut if (pieces := list(filter(None, found)))]

    blame = _BLAME.search(squeeze(whole))
    support = phrases(whole.splitlines())
    return Clue(
        kind, stage, place, phrases(keys), support, squeeze(whole), blame and blame[0]
    )


def likeness(clue: Clue, text: str) -> int:
    """How much of the squeezed `text` the clue accounts for, or 0 if the clue does not match."""
    if " " in text and text in clue.whole:
        return _WHOLE
    blamed = _BLAME.findall(text)
    if clue.blame and blamed and clue.blame not in blamed:
        return 0

    def length(phrases: list[list[str]]) -> int:
        found = (pieces for pieces in phrases if all(x in text for x in pieces))
        return sum(len(piece) for pieces in found for piece in pieces)

    return length(clue.keys) and length(clue.keys) + length(clue.support)


def layers_in(text: str, names: Iterable[str]) -> set[str]:
    """Which of the squeezed `names` the text holds, not counting parts of longer names."""
    found = set()
    for name in sorted(
        {n for n in names if n and n in text}, key=lambda n: (-len(n), n)
    ):
        # A name followed by `-[graph ` or `#N` is part of another layer's name.
        text, count = re.subn(re.escape(name) + r"(?!-\[graph |#[0-9])", "\0", text)
        if count:
            found.add(name)
    return found


def nodes_in(text: str) -> list[tuple[str, str]]:
    """The names of nodes, each with its `file.py:LINE` if a layer's metadata gives that."""
    if tagged := _METADATA.findall(text):
        return list(dict.fromkeys(tagged))
    names = re.findall(r"While executing %(\w+)", text, re.ASCII)
    names = names or re.findall(r"(?:^|[ (\[])%(\w+)", text, re.ASCII)
    return [(name, "") for name in dict.fromkeys(names)]


def frames_in(text: str) -> list[str]:
    """The lines of a traceback as `path:LINE`, innermost first."""
    return [f"{file}:{line}" for file, line in reversed(_FRAME.findall(text))]
