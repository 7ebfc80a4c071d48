"""One compile with a candidate's options, and the evidence that it leaves."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ...attach.extensions import hooks
from ...checks.converters import converter_problems
from ...checks.precision.hook import CheckWithoutPreview
from ...checks.verify.hook import Verify
from ...format.findings import FAULT, FAULT_KINDS
from ...format.findings import FindingDict as Finding
from ...graphs.analysis import is_item
from ...graphs.hook_api import (
    GraphHookInfo,
    Phase,
    first_line,
    nested_graphs,
    nodes_by_name,
    origin,
)
from ...network.hook import shows_one_engine
from ...record.causes.failure import find_cause
from ...record.causes.warnings import broken_engine_findings
from ...record.plain_data import outside_text
from .evidence import CompileCall, Split, TrialResult, Trouble

# Is told the phase and the name of each stage, and what is known in case that crashes.
Reporter = Callable[[str, str, TrialResult], None]
# A cached engine proves nothing, and a trial must not touch the program's caches, call
# its hooks or move its weights.
_SWITCHED_OFF = {
    "cache_built_engines": False,
    "reuse_cached_engines": False,
    "offload_module_to_cpu": False,
    "graph_hooks": (),
}


def as_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as plain data, made into what the compiler takes."""
    keywords = {k: set(v) if isinstance(v, list) else v for k, v in options.items()}
    if name := options.get("autocast_low_precision_type"):
        keywords["autocast_low_precision_type"] = getattr(torch, name.split(".")[-1])
    return keywords


def run_trial(
    compile_with: Callable[[Mapping[str, Any]], object],
    call: CompileCall,
    options: Mapping[str, Any],
    build: bool,
    progress: Reporter,
) -> TrialResult:
    """A dry run with the real converters, or a real build under the checks."""
    witness, verify = _Witness(progress, not build), Verify(collect=True)
    precision = CheckWithoutPreview(collect=True)
    fixed = {**_SWITCHED_OFF, "dryrun": not build}
    keywords = as_keywords(options) | {k: fixed[k] for k in fixed if k in call.settings}
    try:
        with hooks([witness, verify, precision] if build else [witness]):
            compile_with(keywords)
    except Exception as error:
        if not witness.failed:
            reason = outside_text(first_line(error))
            witness.troubles.append(Trouble("failure", "input", "", reason))
    findings = verify.findings + precision.findings
    troubles = witness.troubles + [
        _fault(found) for found in findings if found["kind"] in FAULT_KINDS
    ]
    troubles += [_lost(found) for found in findings if found["kind"] == "precision"]
    gaps = [f["message"] for f in findings if f["kind"] in ("not_checked", "warning")]
    summaries = [found for found in findings if found["kind"] == "summary"]
    if build and all(trouble.is_about_sizes for trouble in troubles):
        networks = sum(found.get("networks", 0) for found in summaries)
        finished = any("networks" in found for found in summaries)
        if not finished or networks < (witness.split.engines if witness.split else 0):
            why = f"Verify could not check every network. {' '.join(gaps[:1])}"
            troubles.append(Trouble("unproved", "compiled", "", why.strip()))
    return TrialResult(
        tuple(troubles),
        witness.split,
        witness.engine_ops,
        witness.digest.hexdigest() if witness.engine_ops else "",
        tuple(found["message"] for found in summaries),
        tuple(gaps),
    )


def _fault(found: Finding) -> Trouble:
    by_exclusion = "torch_executed_ops" in found.get("remedy", {}).get("options", {})
    op = found.get("op") if by_exclusion else None
    phase = "conversion" if found["kind"] != "mismatch" else found["phase"]
    advice = () if by_exclusion else tuple(filter(None, [found.get("way_round")]))
    return Trouble("wrong", phase, found["stage"], found["message"], op, advice=advice)


def _lost(found: Finding) -> Trouble:
    cures = [cure for cure in found.get("remedies", ()) if cure["works"]]
    remedies = [cure["options"] for cure in cures if cure["options"]]
    if "remedy" in found:
        remedies.insert(0, found["remedy"]["options"])
    return Trouble(
        "precision",
        found["phase"],
        found["stage"],
        found["message"],
        remedies=tuple(remedies),
        advice=tuple(found.get("tried", ())),
    )


class _Witness:
    """A graph hook that notes how the graph splits, and what goes wrong."""

    read_only = True

    def __init__(self, progress: Reporter, runs_converters: bool) -> None:
        self.troubles: list[Trouble] = []
        self.failed = False
        self.split: Split | None = None
        self.engine_ops: dict[str, Mapping[str, int]] = {}
        self.digest = hashlib.sha256()
        self._progress, self._runs_converters = progress, runs_converters

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self._report(str(info.phase), info.name)

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.error is not None:
            self.failed = True
            found = find_cause(gm, info)
            node = nodes_by_name(gm).get(found.node or "")
            self._note(str(info.phase), info.name, node, found.reason)
            if found.remedy is not None and found.remedy.options:
                remedies = (found.remedy.options,)
                self.troubles[-1] = replace(self.troubles[-1], remedies=remedies)
            return
        if info.phase in (Phase.PARTITION, Phase.COMPILED) and (report := info.report):
            causes = tuple((cause.op, cause.reason) for cause in report.causes)
            self.split = Split(
                report.engines, report.tensorrt_ops, len(report.fallbacks), causes
            )
        elif info.is_build and not info.graph_path:  # the whole graph is one engine
            ops = sum(node.op == "call_function" for node in gm.graph.nodes)
            self.split = Split(1, ops, 0)
        for broken in broken_engine_findings(gm, info):
            trouble = Trouble("invalid", "compiled", info.name, str(broken))
            self.troubles.append(trouble)
        if self._runs_converters and shows_one_engine(gm, info):
            self._convert(gm, info)

    def _report(self, phase: str, stage: str) -> None:
        self._progress(phase, stage, TrialResult((), self.split, self.engine_ops))

    def _convert(self, gm: GraphModule, info: GraphHookInfo) -> None:
        self.engine_ops[info.name] = Counter(_ops(nodes_by_name(gm).values()))
        self._report("conversion", info.name)
        for _, part in nested_graphs(gm):
            self.digest.update(str(part.graph).encode())
        nodes = nodes_by_name(gm)
        for problem in converter_problems(gm, info.settings):
            self._note(
                "conversion", info.name, nodes[str(problem.place.node)], str(problem)
            )
            if problem.level != FAULT:
                self.troubles[-1] = replace(self.troubles[-1], kind="wrong")

    def _note(self, phase: str, stage: str, node: Node | None, reason: str) -> None:
        reason = outside_text(reason)
        trouble = Trouble("failure", phase, stage, reason)
        if node is not None:
            source = origin.source_of(node) if node.op.startswith("call_") else None
            named = f"{node.name} ({source or 'source unknown'}): {reason}"
            trouble = replace(trouble, message=named)
        # Excluding an op does not keep it from being lowered.
        if node is not None and phase in ("partition", "conversion"):
            # An input that no engine can take is kept out with the ops that use it.
            op, *others = _ops([node]) or _ops(node.users) or [""]
            others += _ops(node.all_input_nodes)
            others += [f"torch.ops.{name}" for name in _decomposed_from(node)]
            suspects = tuple(dict.fromkeys(o for o in others if o != op))
            trouble = replace(trouble, op=op or None, suspects=suspects)
        self.troubles.append(trouble)


def _ops(nodes: Iterable[Node]) -> list[str]:
    """Those that `torch_executed_ops` can name. A `getitem` stands for what it unpacks."""
    makers = (n.all_input_nodes[0] if is_item(n) else n for n in nodes)
    return [origin.op_name(n.target) for n in makers if n.op == "call_function"]


def _decomposed_from(node: Node) -> list[str]:
    """The op of the user's graph that `node` was traced from, if that is known."""
    sources, target = node.meta.get("from_node"), ""
    while sources:
        target, sources = str(sources[0].target), sources[0].from_node
    return [target] if target.startswith("aten.") else []
