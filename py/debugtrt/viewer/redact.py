"""A compile without the user's code, for `--no-source`."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

from ..format.findings import FACT_KEYS
from ..format.from_core import SourceLine
from ..query.model import Compile, RecordedStage

_SHORTEST = 8  # a line such as `x` or `)` is in every message, and gives nothing away


def without_source(compile_: Compile) -> Compile:
    """Only `file.py:LINE` is left of each source line.

    Messages keep their first line alone, since the rest is where tracebacks quote code.
    """
    lines = {n.source.text for found in compile_.history for n in found if n.source}
    quotable = sorted((t for t in lines if len(t) >= _SHORTEST), key=len, reverse=True)

    @cache
    def scrub(text: str) -> str:
        text = text.strip().partition("\n")[0]
        for line in quotable:
            text = text.replace(line, "[source left out]")
        return text

    @cache
    def bare(source: SourceLine | None) -> SourceLine | None:
        return source and SourceLine(source.file_name, source.line, "")

    def finding(found: dict[str, Any]) -> dict[str, Any]:
        keys = ("message", "source", *FACT_KEYS)
        texts = {key: scrub(str(found[key])) for key in keys if found.get(key)}
        return {**found, **texts}

    def stage(old: RecordedStage) -> RecordedStage:
        error = old.error and replace(
            old.error,
            message=scrub(old.error.message),
            reason=scrub(old.error.reason),
            tensorrt=list(map(scrub, old.error.tensorrt)),
        )
        messages = [[level, scrub(text)] for level, text in old.messages]
        findings = list(map(finding, old.findings))
        return replace(old, error=error, messages=messages, findings=findings)

    history = [
        [node._replace(source=bare(node.source)) for node in versions]
        for versions in compile_.history
    ]
    return replace(compile_, history=history, stages=list(map(stage, compile_.stages)))
