"""A run's failures and findings, each as a few plain facts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...format.findings import ALARM_KINDS, FAULT_KINDS
from ..failure import explain_failure, nearest_with_line
from ..model import Compile
from ..trace import short_op
from .graphs import Item, place_of

FAILURE = "failure"
VERIFY = "Verify"
# These say what a check did, and nothing about the model.
_BOOKKEEPING = ("summary", "not_checked", "ranges")


def troubles_of(compiles: Iterable[Compile]) -> list[Item]:
    """Failures first. `is_fault` is false for warnings, and for a preview of float16."""
    compiles = list(compiles)
    # A check that stops a compile is told of by its finding.
    failed = [c for c in compiles if c.status != "compiled" and not _stopped_by(c)]
    return [*map(_failure, failed), *(f for c in compiles for f in _findings(c))]


def checks_of(compile_: Compile) -> set[str]:
    """Which of Verify and CheckPrecision looked at its numbers."""
    names = set()
    for finding in compile_.findings:
        kind = finding.get("kind")
        # Both end in a summary, and only Verify's counts faults.
        if kind in FAULT_KINDS or (kind == "summary" and "faults" in finding):
            names.add(VERIFY)
        elif kind in ("summary", "precision"):
            names.add("CheckPrecision")
    return names


def _stopped_by(compile_: Compile) -> Item | None:
    error = compile_.failed and compile_.failed.error
    return error.finding if error else None


def _failure(compile_: Compile) -> Item:
    answer, stage = explain_failure(compile_), compile_.failed or compile_.running
    error = stage and stage.error
    node = near = None
    if error and error.node is not None:
        node = compile_.node(compile_.across_boundaries(error.node))
        tripped = None if error.tripped is None else compile_.node(error.tripped)
        near = nearest_with_line(compile_, node, tripped)
    place = place_of(near)
    if error and error.stack:
        place |= {key: answer.data["error"][key] for key in ("source", "module")}
    elif near is None or near.source is None:
        place["user_source"] = compile_.caller
    return {
        "compile": compile_.number,
        "kind": FAILURE,
        "is_fault": True,
        "message": answer.headline,
        "stage": stage and stage.phase,
        "op": node and short_op(node),
        **place,
        "way_round": error.way_round if error else None,
    }


def _findings(compile_: Compile) -> Iterator[Item]:
    findings, stopper = compile_.findings, _stopped_by(compile_)
    told = [finding.get("message") for finding in findings]
    if stopper is not None and stopper.get("message") not in told:
        findings = [*findings, stopper]
    for finding in findings:
        kind = str(finding.get("kind", "finding"))
        if kind not in _BOOKKEEPING:
            # A user's hook may have put anything under these keys.
            keys = (
                "message",
                "stage",
                "op",
                "module",
                "source",
                "user_source",
                "way_round",
            )
            facts = {
                key: str(finding[key]) if finding.get(key) else None for key in keys
            }
            stopped = stopper is not None and stopper.get("message") == finding.get(
                "message"
            )
            alarming = kind in ALARM_KINDS and not finding.get("preview")
            yield {
                "compile": compile_.number,
                "kind": kind,
                "is_fault": alarming or stopped,
                "code": None,
                **facts,
                "message": facts["message"] or kind,
            }
