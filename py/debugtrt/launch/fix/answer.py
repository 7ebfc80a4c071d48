"""What `fix` found: as JSON data, and the same as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...format.findings import FAULT, UNCHECKED, Finding
from ...format.number_formats import QUANTIZE_OPS
from ...format.remedy import Remedy
from ...query.overview.wording import and_work
from ...query.verdict import NO_GRAPH, NOTHING_COMPILED, PASSED, PROGRAM, Verdict
from .candidates import EXCLUDED, Candidate, options_of
from .evidence import INVALID, Split, TrialResult, told
from .job import FixRun
from .search import OptionSearch

_LONGEST = 200
_ROUNDS_IN_PYTORCH = (
    "PyTorch then does the rounding, and those layers run in floating point."
)


def as_data(run: FixRun) -> dict[str, Any]:
    """The result as JSON data.

    `options` is None unless every compile can be made to work. Otherwise it holds the options of
    the first compile that needs any.
    """
    compiles = [_about_call(searches) for searches in run.calls]
    found = [each["options"] for each in compiles]
    needed = [options for options in found if options] or [{}]
    findings = [found for searches in run.calls for found in _as_it_is(searches)]
    if not run.calls:
        findings.append(Finding(NOTHING_COMPILED, NO_GRAPH, UNCHECKED))
    verdict = Verdict(findings)
    if run.ending and not verdict.faults:
        verdict = Verdict([Finding(PROGRAM, f"The program {run.ending}.", FAULT)])
    return {
        "verdict": verdict.state,
        "outcome": str(verdict),
        "options": None if None in found or not found else needed[0],
        "compiles": compiles,
        "stopped": run.stopped,
        "program": run.ending,
        "program_runs": run.runs,
        "dry_runs": sum(len(s.screened) for call in run.calls for s in call),
        "builds": sum(len(s.built) for call in run.calls for s in call),
        "seconds": round(run.seconds, 1),
    }


def _as_it_is(searches: Sequence[OptionSearch]) -> list[Finding]:
    """The findings of a compile call's graphs, as built before the search changed any option."""
    findings: list[Finding] = []
    for search in searches:
        if search.start in search.built:
            findings += search.built[search.start].findings
            findings += _beyond_options(search)
        else:
            message = "The search stopped before the compile was checked."
            findings.append(Finding("unchecked", message, UNCHECKED))
    return findings


def _beyond_options(search: OptionSearch) -> list[Finding]:
    """A fault for a bad call that no option can cure: it was refused, or no trial repeats it."""
    start = search.built.get(search.start)
    is_seen_again = search.call.repeats_the_call and start and start.troubles
    if search.call.bad_call is None or is_seen_again:
        return []
    return [Finding(INVALID, search.call.bad_call, FAULT)]


def _about_call(searches: Sequence[OptionSearch]) -> dict[str, Any]:
    last = searches[-1]
    is_backend = last.call.backend is not None
    proofs = [s.built[s.best] for s in searches if s.best is not None]
    beyond = [trouble for search in searches for trouble in _beyond_options(search)]
    final = last.best if len(proofs) == len(searches) and not beyond else None
    options = None if final is None else options_of(final, last.call)
    starts = [s.built[s.start] for s in searches if s.start in s.built]
    troubles = [trouble for result in starts for trouble in result.troubles] + beyond
    unchecked = [gap for proof in proofs for gap in proof.unchecked]
    for number, search in enumerate(searches, 1):
        if final is not None and not _holds_for(search, final):
            unchecked.append(
                f"Graph {number} was proved before a later graph added options, and not "
                "again with them."
            )
    # Later graphs start from the options of earlier ones, which may have hidden a trouble.
    as_given = len(starts) == len(searches) and not any(s.start for s in searches)
    return {
        "source": searches[0].call.place,
        "path": "torch.compile" if is_backend else "export",
        "graphs": len(searches),
        "verdict": Verdict(_as_it_is(searches)).state,
        "options": options,
        "code": str(Remedy(options, for_backend=is_backend)) if options else None,
        "finished": all(search.finished for search in searches),
        "troubles": list(dict.fromkeys(map(told, troubles))),
        "trouble_kinds": sorted({trouble.kind for trouble in troubles}),
        "advice": list(
            dict.fromkeys(a for t in troubles for a in t.facts.get("advice", ()))
        ),
        "before": _total(starts) if as_given else None,
        "after": None if final is None else _total(proofs),
        "checked": list(dict.fromkeys(x for proof in proofs for x in proof.checked)),
        "not_checked": list(dict.fromkeys(unchecked)),
        "tried": [loser for search in searches for loser in _losers(search)],
    }


def _holds_for(search: OptionSearch, final: Candidate) -> bool:
    """Whether the graph's proof still holds with the `final` options.

    It does if they only exclude more ops, and the graph's engines have none of those.
    """
    assert search.best is not None
    engines = search.built[search.best].engine_ops.values()
    return all(
        name == EXCLUDED and not any(value in ops for ops in engines)
        for name, value in final - search.best
    )


def _total(results: Sequence[TrialResult]) -> dict[str, Any] | None:
    splits = [result.split for result in results if result.split]
    if len(splits) < len(results):
        return None
    total = Split(
        sum(split.engines for split in splits),
        sum(split.inside for split in splits),
        sum(split.outside for split in splits),
        work=sum(split.work for split in splits),
        work_inside=sum(split.work_inside for split in splits),
    )
    shares = {
        "tensorrt_percent": total.share,
        "tensorrt_work_percent": total.work_share,
    }
    return {"engines": total.engines, **shares}


def _losers(search: OptionSearch) -> Iterator[dict[str, Any]]:
    for candidate in search.screened:
        if candidate in (search.start, search.best):
            continue
        result, built = search.result_of(candidate), candidate in search.built
        if result.troubles:
            why = told(result.troubles[0])
        elif not built and search.repeats_a_failure(candidate):
            why = "it gives the same graphs as a build that failed"
        elif search.best is None or not search.finished:
            why = f"{result.split}; the search stopped before it was decided"
        else:
            why = f"no better: {result.split}"
        options = options_of(candidate, search.call)
        yield {"options": options, "built": built, "lost_because": why}


def as_text(data: Mapping[str, Any], target: str, is_saved: bool) -> Iterator[str]:
    """`target` is the program and its arguments, ready for a shell."""
    compiles = data["compiles"]
    for each in compiles:
        yield from _call_as_text(each, target, is_saved)
        yield ""
    if not compiles:
        how = data["program"] or ("was stopped" if data["stopped"] else "ended")
        yield f"No options found: the program {how} before it began a compile."
        yield f"Next: debugtrt run {target}"
    elif data["program"] and data["options"] is not None:
        yield f"The program then {data['program']}, so it may have compiles that were not seen."
    if data["stopped"]:
        more = (
            " Allow more time with --budget."
            if data["stopped"] == "out of time"
            else ""
        )
        yield f"Stopped early: {data['stopped']}. This is the best so far.{more}"
    yield f"As it is now: {data['outcome']}"
    again = data["program_runs"] - 1
    yield (
        f"{data['dry_runs']} dry run(s) and {data['builds']} build(s) in {data['seconds']:.0f} s."
        + (f" The program was run again after {again} crash(es)." if again else "")
    )


def _call_as_text(call: Mapping[str, Any], target: str, saved: bool) -> Iterator[str]:
    which = f"the compile at {call['source']}" if call["source"] else "the compile"
    if call["path"] == "torch.compile":  # which compiles when the model is called
        where = f", the first run from {call['source']}" if call["source"] else ""
        which = f"the torch.compile call ({call['graphs']} graph(s){where})"
    if call["options"]:
        yield f"Add this to {which}:"
        yield from ("", f"    {call['code']}", "")
    elif call["options"] is None:
        yield f"No options found for {which}{'' if call['finished'] else ' so far'}."
    elif call["verdict"] != PASSED:
        yield f"No options to add: {which} builds, but its numbers could not be checked."
    else:
        better = ", and no options tried do better" if call["tried"] else ""
        yield f"Nothing to change: {which} builds, with no fault found{better}."
    if call["troubles"]:
        yield from _rows("before", call["troubles"])
    elif call["options"] and call["before"]:
        yield from _rows("before", [_split_text(call["before"])])
    if call["options"] is None:
        yield from _rows("instead", call["advice"])
    else:
        label = "after" if call["options"] else "now"
        yield from _rows(label, [_split_text(call["after"])] if call["after"] else [])
        left = (
            op.removeprefix("torch.ops.") for op in call["options"].get(EXCLUDED, ())
        )
        if not QUANTIZE_OPS.keys().isdisjoint(left):
            yield from _rows("but", [_ROUNDS_IN_PYTORCH])
        yield from _rows("or instead", call["advice"] if call["options"] else [])
        yield from _rows("checked", call["checked"])
        yield from _rows("not checked", call["not_checked"])
    for loser in call["tried"]:
        how = "built" if loser["built"] else "dry run"
        yield from _rows("also tried", [f"{Remedy(loser['options'])} ({how})"])
        yield from _rows("", [f"  {loser['lost_because'][:_LONGEST]}"])
    is_a_bug = call["trouble_kinds"] != [INVALID]  # INVALID already says what to do
    if call["options"] is None and call["finished"] and is_a_bug:
        first = "" if saved else "save the model with torch.export.save, and "
        command = f"debugtrt reduce {target if saved else 'MODEL.pt2'}"
        yield f"Next: {first}shrink it for a bug report: {command}"


def _split_text(split: Mapping[str, Any]) -> str:
    if not split["engines"]:
        return "no engine: all of it runs in PyTorch"
    share, work = split["tensorrt_percent"], and_work(split["tensorrt_work_percent"])
    return f"{split['engines']} engine(s), {share:g}% of ops in TensorRT{work}"


def _rows(label: str, texts: Sequence[str]) -> Iterator[str]:
    for index, text in enumerate(texts):
        yield f"  {'' if index else label:<13}{text}"
