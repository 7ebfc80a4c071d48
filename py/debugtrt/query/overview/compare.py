"""`compare`: what changed between two runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ...format.collector import without_gc
from ..model import Compile
from ..runs import RecordedRun
from . import changes
from .graphs import CompiledGraph, Item, totals_of
from .lowering import Step, common_steps, follow, from_decomposition, last_stages
from .ops import changed_ops
from .pairing import pair_graphs, pair_up
from .summary import is_fully_traced

_OUTCOMES = {
    "fallbacks": "fallbacks",
    "engines": "engines",
    "layers": "layers",
    "dynamo": "graph breaks or recompiles",
    "findings": "failures or findings",
}


@without_gc()
def compare(before: RecordedRun, after: RecordedRun, notes: list[str]) -> Item:
    """See docsrc/summary.rst for the keys. `notes` are about the recordings as a whole."""
    old, new = changes.RunFacts(before), changes.RunFacts(after)
    paired = pair_graphs(old.graphs, new.graphs)
    graphs = [_compare_graphs(*pair) for pair in paired.pairs]
    graphs += [_alone(before=graph.heading | graph.figures) for graph in paired.removed]
    graphs += [_alone(after=graph.heading | graph.figures) for graph in paired.added]
    compiles = [(a.compile, b.compile) for a, b in paired.pairs]
    firsts = list(zip(before.compiles[:1], after.compiles[:1], strict=False))
    traced = is_fully_traced([*old.graphs, *new.graphs])
    found: Item = {
        "before": {"run": before.id, **totals_of(old.graphs)},
        "after": {"run": after.id, **totals_of(new.graphs)},
        "verdicts": {"before": old.verdict.state, "after": new.verdict.state},
        "outcomes": {"before": str(old.verdict), "after": str(new.verdict)},
        "versions": _distinct(d for pair in firsts for d in _versions(*pair)),
        "settings": _distinct(d for pair in compiles for d in _settings(*pair)),
        "passes": _distinct(p for graph in graphs for p in graph.pop("passes")),
        "graphs": graphs,
        "fallbacks": changes.changed_fallbacks(old, new),
        "engines": changes.changed_engines(old, new),
        "layers": changes.changed_layers(old, new),
        "dynamo": changes.changed_events(old, new) if traced else [],
        "findings": changes.changed_findings(old, new),
        "notes": [*_limits(old, new, traced), *notes],
    }
    differ = any(
        g["ops"] or g["sizes"] or not (g["before"] and g["after"]) for g in graphs
    )
    changed = ["graphs"] * differ + [
        text for key, text in _OUTCOMES.items() if found[key]
    ]
    changed += ["verdicts"] * (not changed and old.verdict.state != new.verdict.state)
    empty = [name for name, f in (("first", old), ("second", new)) if not f.graphs]
    if empty:
        which = "Neither run has a" if empty[1:] else f"The {empty[0]} run has no"
        headline = f"{which} graph, so no model can be compared."
    else:
        headline = f"{_about_numbers(old, new)} {_headline(found, changed)}"
    return {"headline": headline, "same": not (changed or empty), **found}


def _about_numbers(old: changes.RunFacts, new: changes.RunFacts) -> str:
    first, second = (f.verdict.verified and not f.verdict.caveat for f in (old, new))
    if first and second:
        return "The numbers were checked in both runs."
    if first or second:
        return f"The numbers were checked only in the {'first' if first else 'second'} run."
    return "The numbers were not checked."


def _distinct(items: Iterable[Item]) -> list[Item]:
    return list({tuple(item.items()): item for item in items}.values())


def _versions(before: Compile, after: Compile) -> Iterator[Item]:
    old, new = ({**c.versions, "gpu": c.gpu} for c in (before, after))
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield {"name": name, "before": old.get(name), "after": new.get(name)}


def _settings(before: Compile, after: Compile) -> Iterator[Item]:
    """The settings that differ. A value is None if that release lacks the setting.

    `default` is true if neither run set it.
    """
    # A compile never reached its first stage.
    if not before.settings or not after.settings:
        return
    old, new = ({row[0]: row[1:] for row in c.settings} for c in (before, after))
    for name in sorted({*old, *new}):
        was, was_default = old.get(name, (None, True))
        now, is_default = new.get(name, (None, True))
        if was != now:
            default = was_default and is_default
            yield {"name": name, "before": was, "after": now, "default": default}


def _alone(before: Item | None = None, after: Item | None = None) -> Item:
    nothing: Item = {
        "parts_at": None,
        "lowered": None,
        "sizes": None,
        "stages": [],
        "ops": [],
        "passes": [],
    }
    return {"before": before, "after": after, **nothing}


def _compare_graphs(before: CompiledGraph, after: CompiledGraph) -> Item:
    steps = all_steps = common_steps(before, after)
    if before.is_from_dynamo != after.is_from_dynamo:
        steps = from_decomposition(all_steps)
    parting = follow(before.compile, after.compile, steps)
    ops = changed_ops(before.compile, after.compile, parting)
    counts: dict[int, Counter[str]] = {}
    for op in ops:
        number = op.pop("step")
        op["stage"] = _step(steps[number])
        counts.setdefault(number, Counter())[op["change"]] += 1
    kinds = ("removed", "added", "edited")
    parts_at = None if parting.first is None else steps[parting.first]
    parts_at = parts_at or _later_parting(before, after)
    ends = last_stages(parting.steps)
    return {
        "before": before.heading | before.figures,
        "after": after.heading | after.figures,
        "parts_at": parts_at and _step(parts_at),
        "lowered": _step(ends) if ends.before and ends.after else None,
        "stages": [
            {**_step(steps[number]), **{kind: counts[number][kind] for kind in kinds}}
            for number in sorted(counts)
        ],
        "ops": ops,
        "passes": list(_passes(all_steps)),
        "sizes": _sizes(before, after),
    }


def _sizes(before: CompiledGraph, after: CompiledGraph) -> Item | None:
    """The ranges of the inputs' dynamic sizes, if they differ. The ops have only symbols."""
    sizes = before.compile.sizes, after.compile.sizes
    if None in sizes or sizes[0] == sizes[1]:
        return None
    old, new = ([f"(min={a}, max={b})" for a, b in each or ()] for each in sizes)
    return {"before": old, "after": new}


def _step(step: Step) -> Item:
    """A step as data. `before` and `after` are stage indices, or None if that side lacks it."""
    return {
        "phase": step.stage.phase,
        "name": step.stage.name,
        "before": step.before and step.before.index,
        "after": step.after and step.after.index,
    }


def _later_parting(before: CompiledGraph, after: CompiledGraph) -> Step | None:
    """The step where two compiles with equal lowered graphs part: the split, or a failure."""
    old, new = before.compile, after.compile
    if old.report and new.report:
        splits = [
            [(s.runs_in, s.ops) for s in r.segments] for r in (old.report, new.report)
        ]
        stages = [
            next((s for s in c.stages if s.phase == "partition"), None)
            for c in (old, new)
        ]
        if splits[0] != splits[1] and any(stages):
            return Step(*stages)
    if bool(old.failed) != bool(new.failed):
        failed = old.failed or new.failed
        assert failed is not None
        named = (failed.phase, failed.name)
        return Step(
            *(
                c.failed
                or next((s for s in c.stages if (s.phase, s.name) == named), None)
                for c in (old, new)
            )
        )
    return None


def _passes(steps: list[Step]) -> Iterator[Item]:
    """The passes that were added, removed, moved, or switched off or on."""

    def entry(change: str, step: Step) -> Item:
        return {"change": change, "phase": step.stage.phase, "name": step.stage.name}

    # A pass may run again for each torch.cond branch. That reflects the model and not the
    # compiler, so only stages of the top graph count.
    whole = [step for step in steps if not step.stage.graph_path]
    found = pair_up(
        [step for step in whole if step.after is None],
        [step for step in whole if step.before is None],
        lambda step: (step.stage.phase, step.stage.name),
        lambda step: step.stage.name,
    )
    yield from (entry("removed", step) for step in found.removed)
    yield from (entry("added", step) for step in found.added)
    yield from (entry("moved", step) for _, step in found.pairs)
    for step in whole:
        if step.before and step.after and step.before.skipped != step.after.skipped:
            yield entry("skipped" if step.after.skipped else "unskipped", step)


def _limits(
    old: changes.RunFacts, new: changes.RunFacts, traced: bool
) -> Iterator[str]:
    ranks = [len(facts.by_rank()) for facts in (old, new)]
    if all(ranks) and ranks[0] != ranks[1]:
        yield (
            f"The first run has {ranks[0]} rank(s) and the second {ranks[1]}, so all that "
            "the extra ranks compiled shows as a change."
        )
    if not traced:
        yield "Graph breaks and recompiles were not compared: a recording lacks Dynamo's side."
    first, second = (
        {name for c in f.run.compiles for name in c.checks} for f in (old, new)
    )
    for name in sorted(first ^ second):
        which = "first" if name in first else "second"
        yield f"Only the {which} run used {name}, so only it can have its findings."
    paths = [{graph.is_from_dynamo for graph in facts.graphs} for facts in (old, new)]
    if all(paths) and paths[0] != paths[1]:
        yield "Export and Dynamo trace other ops, so the graphs are compared from decomposition on."
    dry = [any(graph.is_dry_run for graph in facts.graphs) for facts in (old, new)]
    if dry[0] != dry[1] and old.graphs and new.graphs:
        which = "first" if dry[0] else "second"
        yield (
            f"The {which} run was a dry run, so no build could fail in it. A dry run shows a "
            "converter's failure only with --check-converters."
        )


def _headline(found: Item, changed: list[str]) -> str:
    if not changed:
        return (
            "The graphs, fallbacks, engines, layers and findings are the same. The values of "
            "weights and constant tensors are not recorded."
        )
    old, new = found["before"], found["after"]
    figures = {
        "graphs": "{} -> {} graph(s)",
        "engines": "{} -> {} engine(s)",
        "ops": "{} -> {} op(s)",
        "tensorrt_share": "{:.4g}% -> {:.4g}% in TensorRT",
        "tensorrt_work_share": "{:.4g}% -> {:.4g}% of the multiply-adds",
    }
    said = [
        form.format(old[k], new[k])
        for k, form in figures.items()
        if old[k] != new[k] and None not in (old[k], new[k])
    ]
    counts = f": {', '.join(said)}" if said else ""
    return f"The runs differ in their {', '.join(changed)}{counts}."
