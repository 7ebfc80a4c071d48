"""Which parts of a finding, an error or a report are safe to post on a public tracker.

Only what is known to be harmless stays: names, shapes, and the words of the compiler and of
debugtrt. See docsrc/report.rst.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from .findings import FAILURE, Finding, Place
from .from_core import PartitionReport
from .python_values import without_numbers, without_python_values

LEFT_OUT = "[left out]"

# debugtrt's messages quote an exception as `Type: text`. This finds where that starts.
_QUOTATION = re.compile(
    r"(?<![\w.])(?!TensorRT:|PyTorch:)(?:_?[A-Z]\w*[a-z]\w*|\w*(?:Error|Exception|error)): "
)
# Export's symbol for a number that depends on data.
_FROM_DATA = re.compile(r"\b(?:u|zuf)\d+\b")
# Replacement wording for each kind of finding whose message has the model's numbers.
_WITHOUT_NUMBERS = {
    "mismatch": "differs from what the input graph gives",
    "network_mismatch": "is converted wrongly",
    "engine_mismatch": "is wrong in the engine",
    "call_mismatch": "is wrong in a call",
    "alias": "shares memory with a constant or an input",
    "lost_write": "makes a write that the compiled model loses",
    "precision": "loses its precision",
    "quantization": "has its quantizers measured",
    "warning": "has a warning, which is left out since it may hold the model's values",
}
# The kinds whose messages have no numbers but sizes and counts. They may quote an exception.
_IN_OUR_WORDS = (
    "not_checked",
    "converter_failure",
    "broken_engine",
    "option_ignored",
    "call_refused",
    "call_failed",
    "loaded",
)
# The kinds of debugtrt's own findings that may have no stage. All other kinds have a stage.
_OUTSIDE_STAGES = (
    "converter_failure",
    "option_ignored",
    "call_refused",
    "call_failed",
    "loaded",
)
# The facts of debugtrt's own findings that hold names, sizes and counts.
_HARMLESS = (
    *("level", "layers", "converter", "fault_of", "was", "now", "altered", "unchecked"),
    *("invented", "option", "shapes", "not_random", "dtype", "preview", "cause"),
    *("converts", "call", "calls", "checked_calls", "remedy", "way_round"),
    *("graphs", "engines", "networks", "nodes", "sizes", "faults"),
)


def public_sentence(text: str, public: str | None = None) -> str:
    """One of debugtrt's sentences, without the text of any exception quoted at its end.

    `public` is the part of that exception's first line that is known to be harmless.
    """
    found = _QUOTATION.search(text)
    start = text.find(f"{public.partition(': ')[0]}: ") if public else -1
    if public and start >= 0 and (found is None or start <= found.start()):
        return text[:start] + public
    return text[: found.end()] + LEFT_OUT if found else text


def public_finding(finding: Finding) -> Finding:
    raised = finding.raised
    if raised is None:
        return _public_of_a_hook(finding)
    if finding.kind != FAILURE:
        public = _public_of_a_hook(finding)
        return replace(public, raised=replace(raised, message=public.message))
    # An older recording does not mark the public part of an exception, so leave it all out.
    first_line = raised.public or f"{raised.type}: {LEFT_OUT}"
    message = finding.message
    if not message.startswith("TensorRT says: "):
        message = public_sentence(message, first_line)
        # Up to format 3, these messages quoted the values that a converter passed. And a
        # condition that export could not decide holds numbers from the user's line.
        if raised.public is None or (raised.stack and _FROM_DATA.search(message)):
            message = without_python_values(message)
    said = first_line.partition(": ")[2]
    return replace(finding, message=message, raised=replace(raised, message=said))


def _public_of_a_hook(finding: Finding) -> Finding:
    """The public part of a hook's finding. Little stays, since a user's hook may store anything."""
    at = finding.place
    if at.index is None and finding.kind not in _OUTSIDE_STAGES:
        kind = finding.kind if finding.kind.isidentifier() else ""
        return Finding(kind, LEFT_OUT, finding.level, Place(node=at.node))
    if finding.kind == "calls":
        counts = (finding.facts.get(key) for key in ("checked_calls", "calls"))
        message = "Verify checked {} of {} call(s).".format(
            *(n if isinstance(n, int) else "?" for n in counts)
        )
    elif finding.kind in _IN_OUR_WORDS or "faults" in finding.facts:
        message = public_sentence(finding.message)
    elif finding.kind in _WITHOUT_NUMBERS:
        line = at.user_source or at.source or "source unknown"
        subject = f"{at.node} ({line})" if at.node else "The graph"
        what = _WITHOUT_NUMBERS[finding.kind]
        stage = f"in stage {at.index} ({at.phase} {at.stage})"
        message = f"{subject} {what}, {stage}{_how(finding)}."
    else:
        message = LEFT_OUT
    # `code` quotes the user's source text. Without it, `code_row` gives only file and line.
    place = replace(
        at, code=None, library=at.library and at.library.partition("   ")[0]
    )
    facts = {key: finding.facts[key] for key in _HARMLESS if key in finding.facts}
    if finding.kind == "precision" and finding.remedy is None and "way_round" in facts:
        # This workaround sets a quantizer's range, so it quotes the model's values.
        facts["way_round"] = without_numbers(finding.way_round or "")
    return replace(
        finding, message=message, place=place, facts=without_arguments(facts)
    )


def _how(finding: Finding) -> str:
    """What the check noted of the fault, apart from the model's values."""
    facts = finding.facts
    shapes = facts.get("shapes")
    sizes = shapes.items() if isinstance(shapes, dict) else ()
    at = ", ".join(f"{name} {shape}" for name, shape in sizes)
    how = facts.get("difference")
    if finding.kind == "precision" and not how:
        how = f"{facts.get('cause') or 'digits'} in {facts.get('dtype')}"
    return (f", for {at}" if at else "") + (f": {how}" if how else "")


def without_arguments(facts: dict[str, Any]) -> dict[str, Any]:
    """Replace each number and string by its type, in the calls that a finding quotes."""
    quoted = (key for key in ("was", "now") if isinstance(facts.get(key), str))
    return facts | {key: without_python_values(facts[key]) for key in quoted}


def without_log(detail: str) -> str:
    """Why a validator refused a node, without its log, which may quote the node's arguments."""
    return detail.partition("; it logs: ")[0]


def without_data(report: PartitionReport) -> PartitionReport:
    """A copy of `report`, with each string or number input or output replaced by its type."""

    def outlined(values: list[str]) -> list[str]:
        named = (text.partition(": ") for text in values)
        return [
            name + colon + without_python_values(value) for name, colon, value in named
        ]

    segments = [
        replace(
            segment, inputs=outlined(segment.inputs), outputs=outlined(segment.outputs)
        )
        for segment in report.segments
    ]
    outputs = without_python_values(report.outputs)
    return replace(
        report, inputs=outlined(report.inputs), outputs=outputs, segments=segments
    )
