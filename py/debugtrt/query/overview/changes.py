"""The fallbacks, engines, graph breaks and findings that came or went between two runs.

They are matched across the whole run, since a new graph break moves them to another graph.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ...format.findings import FAULT, NOTE, Finding
from ...format.runs import EAGER, LIMIT, RAISED
from ..model import Compile
from ..runs import RecordedRun
from ..trace import short_op
from ..verdict import Verdict, verdict_of
from .events import events_of, grouped
from .graphs import BREAK, RECOMPILE, CompiledGraph, Item, graphs_of
from .pairing import Paired, pair_up
from .wording import module_family

_DYNAMO_KINDS = (BREAK, RECOMPILE, EAGER, LIMIT, RAISED)


@dataclass(frozen=True)
class RunFacts:
    run: RecordedRun

    @cached_property
    def graphs(self) -> list[CompiledGraph]:
        return graphs_of(self.run)

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_of(self.run)

    @cached_property
    def events(self) -> list[Item]:
        """What Dynamo did, with repeats grouped."""
        found = grouped(events_of(self.run, self.graphs), by_call=True)
        return [event for event in found if event["kind"] in _DYNAMO_KINDS]

    def by_rank(self) -> dict[str, RunFacts]:
        """Split the run by rank. Each part has one rank's compiles, but the traces of all ranks."""
        compiles: dict[str, list[Compile]] = {}
        for graph in self.graphs:
            compiles.setdefault(graph.rank, []).append(graph.compile)
        return {
            rank: RunFacts(replace(self.run, compiles=own))
            for rank, own in compiles.items()
        }

    @property
    def fallbacks(self) -> list[Item]:
        return [item for graph in self.graphs for item in graph.fallbacks]

    @property
    def in_tensorrt(self) -> Counter[tuple[str, str | None]]:
        """The ops that are in engines, by op and module."""
        compiled = (graph for graph in self.graphs if graph.engines)
        ops = Counter((short_op(n), n.module) for graph in compiled for n in graph.ops)
        return ops - Counter((item["op"], item["module"]) for item in self.fallbacks)

    @property
    def engines(self) -> list[Item]:
        return [item for graph in self.graphs for item in graph.engines]


def _by(*keys: str) -> Callable[[Item], Hashable]:
    return lambda item: tuple(item[key] for key in keys)


def _marked(found: Paired[Item], *watched: str) -> Iterator[Item]:
    """Yield the items that changed, each with a `change` key.

    A pair that differs in one of the `watched` keys is "edited", with the old values in `was`.
    """
    yield from ({"change": "removed", **item} for item in found.removed)
    yield from ({"change": "added", **item} for item in found.added)
    for old, new in found.pairs:
        known = (key for key in watched if None not in (old[key], new[key]))
        if was := {key: old[key] for key in known if old[key] != new[key]}:
            yield {"change": "edited", **new, "was": was}


def changed_fallbacks(before: RunFacts, after: RunFacts) -> list[Item]:
    keys = _by("op", "module", "code", "reason"), _by("op", "module", "code")
    found = pair_up(
        before.fallbacks,
        after.fallbacks,
        *keys,
        _by("op", "module"),
        # Inserting a layer into a Sequential renumbers the layers after it.
        lambda item: (item["op"], module_family(item["module"]), item["code"]),
    )
    changes = list(_marked(found, "reason"))
    # Tell an op that came or went from an op that only moved into or out of TensorRT.
    others = (
        {"added": before.in_tensorrt, "removed": after.in_tensorrt} if changes else {}
    )
    for item in changes:
        other, key = others.get(item["change"], Counter()), (item["op"], item["module"])
        item["in_tensorrt_otherwise"] = other[key] > 0
    return changes


def changed_engines(before: RunFacts, after: RunFacts) -> list[Item]:
    """The engines that changed. Engines are matched by their ops, or else by their end ops."""

    def ends(engine: Item) -> Hashable:
        found = filter(None, (engine["first"], engine["last"]))
        return tuple((end["op"], module_family(end["module"])) for end in found)

    found = pair_up(
        before.engines,
        after.engines,
        lambda engine: (engine["digest"], ends(engine)),
        _by("digest"),
        ends,
    )
    return list(_marked(found, "ops", "layers"))


def changed_layers(before: RunFacts, after: RunFacts) -> list[Item]:
    """The ops that are in an engine in both runs, and were converted to other layers."""
    old, new = (
        [x for g in facts.graphs for x in g.converted] for facts in (before, after)
    )
    same_op = "op", "module", "code", "inputs"
    found = pair_up(old, new, _by(*same_op, "layers"), _by(*same_op))
    return [
        {
            "change": "edited",
            **now,
            "layers": list(now["layers"]),
            "was": list(was["layers"]),
        }
        for was, now in found.pairs
        if was["layers"] != now["layers"]
    ]


def changed_events(before: RunFacts, after: RunFacts) -> list[Item]:
    """The events that changed.

    The keys get looser, since Dynamo's wording of a reason changes with its release, and a
    guard's wording changes with the names of variables.
    """
    found = pair_up(
        before.events,
        after.events,
        _by("kind", "code", "call_code", "reason"),
        _by("kind", "code", "call_code"),
        _by("kind", "code", "function"),
        _by("kind", "reason", "function"),
        lambda e: (e["kind"], e["function"]) if e["kind"] != BREAK else id(e),
    )
    return list(_marked(found, "count"))


def changed_findings(before: RunFacts, after: RunFacts) -> list[Item]:
    def known_as(item: Item) -> Hashable:
        """Match by op if there is one, since a message holds node names and figures that vary."""
        about = (item["op"], item["module"]) if item["op"] else item["message"]
        return item["kind"], about

    def listed(facts: RunFacts) -> list[Item]:
        """The run's findings, without notes or tracing errors, which are listed as events."""
        findings = facts.verdict.findings
        return [
            _item(f) for f in findings if f.level != NOTE and "tracing" not in f.facts
        ]

    old, new = listed(before), listed(after)
    exact = _by("kind", "op", "module", "code", "message")
    return list(_marked(pair_up(old, new, exact, known_as), "stage"))


def _item(finding: Finding) -> Item:
    at = finding.place
    return {
        "compile": finding.compile,
        "kind": finding.kind or "finding",
        "is_fault": finding.level == FAULT,
        "message": str(finding),
        "stage": at.phase if finding.kind == "failure" else at.stage,
        **{key: getattr(at, key) for key in ("op", "module", "source", "user_source")},
        "code": finding.facts.get("line") if finding.kind == "failure" else None,
        "way_round": finding.way_round,
    }
