"""`why` with no name: how a run ended, and all that went wrong in it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..format.findings import FAULT, UNCHECKED, WARNING, Finding
from .deaths import stack_rows
from .document import Answer
from .failure import explain_failure, explain_finding, with_next_step
from .model import Compile
from .runs import RecordedRun
from .verdict import PASSED, PROGRAM, Verdict, verdict_of

_AFTER_THE_PROGRAM = (
    "No compile is known to be the cause. Read the program's own output, and any warning below. "
    "If its results were wrong, `debugtrt run --verify` says where."
)
_HINT = "Give a node, layer, module or file.py:LINE to ask about."


def explain_run(run: RecordedRun, scope: str = "") -> Answer:
    """Explain how `run` ended. If `run` is only part of a run, `scope` says which part."""
    verdict = verdict_of(run)
    answers = [answer for _, answer in explanations(run, verdict)]
    if not verdict.faults:  # a fault's answer already lists the quantizers
        answers += [_explain(f) for f in verdict.findings if f.kind == "quantization"]
    if verdict.state == PASSED:
        but = f", but {verdict.caveat}" if verdict.caveat else ""
        data = {"compile": run.compiles[-1].number}
        answers.insert(
            0, Answer("success", f"Nothing failed{scope}{but}. {_HINT}", [], data)
        )
    first, *others = answers
    return replace(first, data={**first.data, "verdict": verdict.state}, others=others)


def explanations(
    run: RecordedRun, verdict: Verdict
) -> Iterator[tuple[Finding, Answer]]:
    """The answers in order: failures (newest first), other faults, doubts, and previews."""
    compiles = {compile_.number: compile_ for compile_ in run.compiles}

    def ended_by(finding: Finding) -> Compile | None:
        compile_ = None if finding.compile is None else compiles[finding.compile]
        if compile_ is None or finding.level != FAULT:
            return None
        is_ending = finding.kind == "failure" and compile_.status != "compiled"
        return compile_ if is_ending or compile_.was_stopped_by(finding) else None

    def rank(fault: Finding) -> tuple[bool, bool, int]:
        ended = ended_by(fault)
        return fault.compile is not None, ended is None, -ended.number if ended else 0

    previews = [found for found in verdict.findings if found.facts.get("preview")]
    seen = set()
    # If the program or a call went wrong, a mere warning may be the cause, so show those too.
    is_outside = any(
        f.kind in (PROGRAM, "call_refused", "call_failed") for f in verdict.faults
    )
    suspects = [
        found
        for found in verdict.findings
        if is_outside and found.level == WARNING and not found.facts.get("preview")
    ]
    for finding in [
        *sorted(verdict.faults, key=rank),
        *suspects,
        *verdict.doubts,
        *previews,
    ]:
        ended = ended_by(finding)
        answer = explain_failure(ended) if ended else _explain(finding)
        # Ranks and recompiles often fail in the same way, with only their layers' names
        # differing. So compare only the headline and the user's line.
        key = answer.headline, *(row for row in answer.rows if row[0] == "your code")
        if key not in seen:
            seen.add(key)
            if len(compiles) > 1 and finding.compile is not None:
                name = (
                    f"{finding.compile}, {compiles[finding.compile].title or 'unnamed'}"
                )
                answer = replace(answer, rows=[("compile", name), *answer.rows])
            yield finding, answer


def _explain(finding: Finding) -> Answer:
    data = {"compile": finding.compile}
    if finding.level == UNCHECKED:
        return Answer("unchecked", f"Unchecked. {finding}", [], data)
    if finding.compile is None and finding.kind == PROGRAM:
        rows = with_next_step(
            stack_rows(finding.facts.get("stack", ())), _AFTER_THE_PROGRAM
        )
        return Answer("failure", str(finding), rows, data)
    if finding.compile is None and (event := finding.facts.get("tracing")):
        rows = [
            ("your code", event["user_source"]),
            ("raised for", f"{event['source']}   {event['code']}"),
            ("Dynamo", event["explanation"]),
            ("Dynamo", event["hint"]),
        ]
        rows = with_next_step(rows, "No workaround is known but to rewrite that line.")
        headline = f"Tracing {event['function']} failed: {event['reason']}"
        return Answer("failure", headline, rows, {**data, "tracing": event})
    return explain_finding(finding.compile, finding)
