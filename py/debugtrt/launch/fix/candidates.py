"""Turn evidence into changes of options that are worth a trial."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...format.findings import Finding
from .evidence import PRECISION, WRONG, CompileCall, Split, TrialResult

# (option, value) pairs. An option that holds a set has a pair for each item to add, so
# that the search can take any one pair away again.
Candidate = frozenset[tuple[str, Any]]

EXCLUDED = "torch_executed_ops"
_SETS = (EXCLUDED, "autocast_excluded_nodes")
_LOWERING = ("pre_lowering", "decomposition", "post_lowering")


def options_of(candidate: Candidate, call: CompileCall) -> dict[str, Any]:
    """The candidate as compile options.

    An option that holds a set includes the program's own items, so it can replace the program's.
    """
    options: dict[str, Any] = {}
    for name, value in sorted(candidate, key=str):
        if name in _SETS:
            value = sorted({*options.get(name, call.settings[name] or ()), value})
        options[name] = value
    return options


def excluding(base: Candidate, ops: Iterable[str]) -> Candidate:
    return base | {(EXCLUDED, op) for op in ops}


def against_troubles(
    base: Candidate, result: TrialResult, call: CompileCall
) -> list[Candidate]:
    """Candidates that might cure the troubles that `base` ran into."""
    now = {**call.settings, **options_of(base, call)}
    changes: list[Mapping[str, Any]] = []
    if guilty := [trouble.place.op for trouble in result.troubles if trouble.place.op]:
        changes.append({EXCLUDED: guilty})
    # Of equally good candidates the earliest is built first, so list the findings' own remedies
    # early.
    changes += (
        remedy
        for trouble in result.troubles
        for remedy in trouble.facts.get("remedies", ())
    )
    for trouble in result.troubles:
        changes += ({EXCLUDED: [op]} for op in trouble.facts.get("suspects", ()))
        changes += _switches(trouble, result, call.features, now)
    return _applied(base, changes, call)


def against_splits(base: Candidate, split: Split, call: CompileCall) -> list[Candidate]:
    """Candidates that might give fewer engines, or more ops in TensorRT."""
    own = call.settings.get(EXCLUDED) or ()
    causes = [(op, reason) for op, reason in split.causes if op not in own]
    reasons = {reason for _, reason in causes}
    changes: list[Mapping[str, Any]] = []
    if any("attention" in op for op, _ in causes):
        changes.append({"decompose_attention": True})
    if "dynamic_shape" in reasons:
        changes.append({"assume_dynamic_shape_support": True})
    if reasons & {"no_converter", "converter_rejected"}:
        changes.append({"enable_experimental_decompositions": True})
    if "converter_rejected" in reasons and "float64" in call.features:
        changes.append({"truncate_double": True})
    if split.engines > 1:
        changes.append(_other_partitioner(call.settings))
    if "block_too_small" in reasons:
        changes.append({"min_block_size": 1})
    return _applied(base, changes, call)


def _switches(
    trouble: Finding,
    result: TrialResult,
    features: frozenset[str],
    now: Mapping[str, Any],
) -> Iterator[Mapping[str, Any]]:
    # A precision finding brings measured remedies, so skip the guesses below.
    if trouble.kind == PRECISION:
        return
    stage, suspects = trouble.place.stage or "", trouble.facts.get("suspects", ())
    text = " ".join((stage, trouble.message, *suspects)).lower()
    text += trouble.place.op or ""
    lowering, unnamed = trouble.place.phase in _LOWERING, trouble.place.op is None
    if "attention" in features and (unnamed or "attention" in text):
        yield {"decompose_attention": True}
        if trouble.kind == WRONG:
            yield {"attn_bias_is_causal": False}
    if "float64" in features or "float64" in text or "truncate_double" in text:
        yield {"truncate_double": not now.get("truncate_double")}
    if "complex" in features:
        yield {"use_complex_decomposition": not now.get("use_complex_decomposition")}
    if "data-dependent" in text or "data dependent" in text:
        yield {"fallback_data_dependent_ops": True}
    if lowering or unnamed or suspects:
        experimental = now.get("enable_experimental_decompositions")
        yield {"enable_experimental_decompositions": not experimental}
    # An option that the program switched on may be the cause.
    for name in ("enable_autocast", "use_fp32_acc", "assume_dynamic_shape_support"):
        if now.get(name):
            yield {name: False}
    if now.get("require_full_compilation") and not lowering:
        yield {"require_full_compilation": False}
        yield {"assume_dynamic_shape_support": True}
    if unnamed and trouble.place.phase in ("partition", "conversion", "finalize"):
        yield _other_partitioner(now)
        sizes = {name: sum(ops.values()) for name, ops in result.engine_ops.items()}
        if stage in sizes and sizes[stage] < max(sizes.values()):
            yield {"min_block_size": sizes[stage] + 1}


def _other_partitioner(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    return {"use_fast_partitioner": not settings.get("use_fast_partitioner")}


def _applied(
    base: Candidate, changes: Iterable[Mapping[str, Any]], call: CompileCall
) -> list[Candidate]:
    """`base` with each change in turn. Options that this release lacks are skipped."""
    candidates = []
    for change in changes:
        if not change.keys() <= call.settings.keys():
            continue
        pairs = set(base)
        for name, value in change.items():
            given = call.settings[name]
            if name in _SETS:
                pairs |= {(name, item) for item in value if item not in (given or ())}
            else:
                pairs = {pair for pair in pairs if pair[0] != name}
                pairs |= {(name, value)} if value != given else set()
        candidates.append(frozenset(pairs))
    return [c for c in dict.fromkeys(candidates) if c != base]
