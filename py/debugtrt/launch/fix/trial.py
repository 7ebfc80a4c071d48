"""Read what the search needs to know from the recording of a trial."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...format.findings import FAULT, NOTE, Finding, Place
from ...format.nodes import RecordedNode
from ...query.model import Compile, RecordedStage
from ...query.overview.graphs import CompiledGraph, is_op
from ...query.trace import ancestry
from ...query.verdict import verdict_of
from ..trials import Trial
from .candidates import EXCLUDED
from .evidence import (
    CRASH,
    FAILURE,
    HANG,
    INVALID,
    PRECISION,
    UNPROVED,
    WRONG,
    Split,
    TrialResult,
)

_GETITEM = "_operator.getitem"


def result_of(trial: Trial, build: bool) -> TrialResult:
    """`build` is True for a real build under the checks, and False for a dry run."""
    verdict, compiles = verdict_of(trial.run), trial.run.compiles
    by_number = {compile_.number: compile_ for compile_ in compiles}
    troubles = [
        _trouble(fault, None if fault.compile is None else by_number[fault.compile])
        for fault in verdict.faults
        if not (trial.death and fault.kind == FAILURE)
    ]
    findings = verdict.findings
    if trial.death is not None:
        phase, stage = trial.last_stage or ("input", "")
        # In a dry run, a hook runs the converters during these phases, so a death there counts as
        # one in conversion.
        if not build and phase in ("submodule", "compiled"):
            phase = "conversion"
        kind, how = HANG if trial.hung else CRASH, f"the process {trial.death.how}"
        troubles = [Finding(kind, how, FAULT, Place(phase=phase, stage=stage))]
        findings = [*troubles, *findings]
    if build and not troubles:
        troubles = [replace(doubt, kind=UNPROVED) for doubt in verdict.doubts]

    engines = dict(_engines(compiles[-1])) if compiles else {}
    calls = [
        (node.name, compiles[-1].call(node))
        for nodes in engines.values()
        for node in nodes
    ]
    said = [
        f
        for f in findings
        if f.level != FAULT and f.kind not in ("ranges", "unchecked")
    ]
    summaries = [
        found
        for found in said
        if found.level == NOTE and found.kind in ("summary", "calls", "quantization")
    ]
    return TrialResult(
        tuple(troubles),
        _split(compiles[-1]) if compiles else None,
        {name: Counter(_ops(compiles[-1], nodes)) for name, nodes in engines.items()},
        hashlib.sha256(ascii(calls).encode()).hexdigest() if calls else "",
        tuple(map(str, summaries)),
        tuple(str(found) for found in said if found not in summaries),
        tuple(findings),
    )


def _split(compile_: Compile) -> Split | None:
    graph = CompiledGraph(compile_, None)
    work = graph.work or 0, graph.work_in_tensorrt
    if (report := compile_.report) is not None:
        causes = tuple((cause.op, cause.reason) for cause in report.causes)
        return Split(
            report.engines, report.tensorrt_ops, len(report.fallbacks), causes, *work
        )
    for stage in compile_.stages:
        if stage.layers and stage.is_complete and not stage.graph_path:
            return Split(
                1, sum(map(is_op, compile_.graph(stage))), 0, (), *work
            )  # it is one engine
    return None


def _engines(compile_: Compile) -> Iterator[tuple[str, list[RecordedNode]]]:
    """The name of each engine that the partitioner has in mind, and its nodes."""
    for segment in compile_.report.segments if compile_.report else ():
        if segment.runs_in == "tensorrt":
            last = compile_.stages[-1]
            own = [p for p in last.graphs if f"{p}.".startswith(f"{segment.name}.")]
            paths = own or list(
                last.graphs
            )  # with no partitioner it is the whole graph
            yield (
                segment.name,
                [n for path in paths for n in compile_.graph(last, path)],
            )


def _trouble(fault: Finding, compile_: Compile | None) -> Finding:
    """Translate a fault of any kind into one of the kinds that the search tells apart."""
    if compile_ is None:
        return replace(fault, kind=FAILURE)
    if fault.kind == FAILURE and (stage := compile_.failed) and stage.error:
        error, guilty = stage.error, compile_.raised.node if compile_.raised else None
        node = None if guilty is None else compile_.node(guilty)
        found = _about_node(FAILURE, str(error), compile_, stage, stage.phase, node)
        options = error.remedy and error.remedy.options
        advice = [text for label, text in error.details if label == "next"]
        facts = {"remedies": [options] if options else [], "advice": advice}
        return replace(found, facts={**found.facts, **facts})
    if fault.kind == "converter_failure":
        stage = next(
            s for s in compile_.stages if replace(fault, compile=None) in s.findings
        )
        node = next(n for n in compile_.graph(stage) if n.name == fault.place.node)
        kind = WRONG if fault.facts["converts"] else FAILURE
        return _about_node(
            kind, fault.facts["reason"], compile_, stage, "conversion", node
        )

    place = Place(phase=fault.place.phase, stage=fault.place.stage)
    options = fault.remedy.options if fault.remedy else {}
    if fault.kind == "broken_engine":
        return Finding(INVALID, str(fault), FAULT, replace(place, phase="compiled"))
    if fault.kind == PRECISION:
        cures = (cure for cure in fault.facts.get("remedies", ()) if cure["works"])
        remedies = list(filter(None, [options, *(cure["options"] for cure in cures)]))
        facts = {"remedies": remedies, "advice": fault.facts.get("tried", ())}
        return Finding(PRECISION, str(fault), FAULT, place, facts=facts)
    if fault.kind in ("network_mismatch", "engine_mismatch") or (
        fault.kind == "call_mismatch" and EXCLUDED in options
    ):
        place = replace(place, phase="conversion")
    if EXCLUDED in options:
        return Finding(WRONG, str(fault), FAULT, replace(place, op=fault.place.op))
    facts = {
        "remedies": [options] * bool(options),
        "advice": list(filter(None, [fault.way_round])),
    }
    return Finding(WRONG, str(fault), FAULT, place, facts=facts)


def _about_node(
    kind: str,
    reason: str,
    compile_: Compile,
    stage: RecordedStage,
    phase: str,
    node: RecordedNode | None,
) -> Finding:
    place = Place(phase=phase, stage=stage.name)
    if node is None:
        return Finding(kind, reason, FAULT, place)
    message = f"{node.name} ({node.source or 'source unknown'}): {reason}"
    if phase not in ("partition", "conversion"):  # an excluded op is still lowered
        return Finding(kind, message, FAULT, place)
    # An input that no engine can take is kept out by excluding the ops that use it.
    users = (user for user in compile_.nodes(stage) if node.id in user.inputs)
    op, *others = _ops(compile_, [node]) or _ops(compile_, users) or [""]
    others += _ops(compile_, map(compile_.node, node.inputs))
    first = compile_.history[ancestry(compile_, node.id)[-1]][0]
    if is_op(node) and first.target.startswith(
        "torch.ops.aten."
    ):  # the op that the node was decomposed from
        others.append(first.target)
    suspects = list(dict.fromkeys(other for other in others if other != op))
    return Finding(
        kind,
        message,
        FAULT,
        replace(place, op=op or None),
        facts={"suspects": suspects},
    )


def _ops(compile_: Compile, nodes: Iterable[RecordedNode]) -> list[str]:
    """The nodes' ops, as `torch_executed_ops` names them. A `getitem` gives its source's op."""
    return [
        compile_.node(node.inputs[0]).target if node.target == _GETITEM else node.target
        for node in nodes
        if node.op == "call_function"
    ]
