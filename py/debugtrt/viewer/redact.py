"""A compile without the user's code, for `--no-source`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ..format.call_stacks import package_of
from ..format.findings import FACT_KEYS
from ..format.from_core import SourceLine
from ..query.model import Compile, RecordedStage

_SHORTEST = 8  # a line such as `x` or `)` is in every message, and gives nothing away


def without_source(compile_: Compile) -> Compile:
    """Only `file.py:LINE` is left of each source line.

    Messages keep their first line alone, since the rest is where tracebacks quote code.
    """
    known = {
        x for found in compile_.history for n in found for x in (n.source, *n.stack)
    }
    known.update(
        x for stage in compile_.stages if stage.error for x in stage.error.stack
    )
    lines = {line.text for line in known if line}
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

    def bare_stack(stack: Sequence[SourceLine]) -> list[SourceLine]:
        """A library's line keeps its package, by which it is told from the user's."""
        folders = (
            f"/site-packages/{p}/" if (p := package_of(x)) else "" for x in stack
        )
        pairs = zip(folders, stack, strict=True)
        return [SourceLine(folder + x.file_name, x.line, "") for folder, x in pairs]

    def without_conditions(text: str) -> str:
        """A validator, which may be the user's, is quoted between backticks."""
        return re.sub(r"`[^`]*` is (true|false).*", "[source left out]", scrub(text))

    def finding(found: dict[str, Any]) -> dict[str, Any]:
        keys = ("message", "source", "code", *FACT_KEYS)
        texts = {key: scrub(str(found[key])) for key in keys if found.get(key)}
        if isinstance(found.get("layers"), list):
            texts.pop("layers", None)  # names, which hold no source
        return {**found, **texts}

    def stage(old: RecordedStage) -> RecordedStage:
        error = old.error and replace(
            old.error,
            message=scrub(old.error.message),
            reason=scrub(old.error.reason),
            tensorrt=list(map(scrub, old.error.tensorrt)),
            details=[[label, without_conditions(x)] for label, x in old.error.details],
            finding=old.error.finding and finding(old.error.finding),
            stack=bare_stack(old.error.stack),
        )
        messages = [[level, scrub(text)] for level, text in old.messages]
        findings = list(map(finding, old.findings))
        return replace(old, error=error, messages=messages, findings=findings)

    history = [
        [
            node._replace(source=bare(node.source), stack=tuple(bare_stack(node.stack)))
            for node in versions
        ]
        for versions in compile_.history
    ]
    report = compile_.report and replace(
        compile_.report,
        fallbacks=[
            replace(f, detail=f.detail and without_conditions(f.detail))
            for f in compile_.report.fallbacks
        ],
    )
    stages = list(map(stage, compile_.stages))
    return replace(compile_, history=history, stages=stages, report=report)
