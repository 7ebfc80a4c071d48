"""Work out what a question names: a node, layer, line, module or op, or pasted text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..format.lists import IN_JSON, at_most
from ..format.nodes import RecordedNode
from .diff import node_dict
from .document import Answer, Rows
from .failure import explain_failure, explain_finding
from .model import Compile, RecordingError, suggestion
from .node_names import NodeNames
from .pasted import Clue, clues, frames_in, layers_in, likeness, nodes_in, squeeze
from .runs import newest_run
from .subjects import ids_by_line, ids_by_module, ids_by_op
from .trace import explain_node, made_in, short_op

_LISTED = 40


class Match(NamedTuple):
    compile: Compile
    node: RecordedNode


_Finder = Callable[[Compile, str], Iterator[Match]]


def why(compiles: Sequence[Compile], question: str) -> Answer:
    """Take the most exact reading of the question that has an answer.

    Each reading is tried on the newest run of `compiles` before the other runs.
    """
    text = squeeze(question)
    everything = list(reversed(compiles))
    newest = list(reversed(newest_run(compiles)))
    scopes = [newest, everything] if len(newest) < len(everything) else [newest]
    for name, reading in READINGS.items():
        # Two runs can fail with the same first line, so take the best match of all runs.
        for scope in [everything] if name == "trouble" else scopes:
            if answer := reading(scope, text):
                return answer
    raise RecordingError(_nothing_found(compiles, text))


def _as_one(find: _Finder, compiles: list[Compile], text: str) -> Answer | None:
    return _one_or_candidates(text, (m for c in compiles for m in find(c, text)))


def _as_many(
    find: _Finder, what: str, compiles: list[Compile], text: str
) -> Answer | None:
    matches = _distinct(m for c in compiles for m in find(c, text))
    headline = f"{len(matches)} node(s) {what} {text}:"
    return _nodes(headline, "nodes", matches) if matches else None


def _as_said(kinds: Sequence[str], compiles: list[Compile], text: str) -> Answer | None:
    known = [(c, clue) for c in compiles for clue in clues(c) if clue.kind in kinds]
    scores = [likeness(clue, text) for _, clue in known]
    best = max(scores, default=0)
    answers: dict[str, Answer] = {}
    for (compile_, clue), score in zip(known, scores, strict=True):
        if score and score == best:
            answer = _explain_clue(compile_, clue)
            answers.setdefault(answer.headline, answer)
    if not answers:
        return None
    first, *others = answers.values()
    return replace(first, others=others)


def _explain_clue(compile_: Compile, clue: Clue) -> Answer:
    if clue.kind == "failure":
        return explain_failure(compile_)
    stage = compile_.stages[clue.stage]
    if clue.kind == "finding":
        return explain_finding(compile_.number, stage.findings[clue.place])
    level, said = stage.messages[clue.place]
    failure = explain_failure(compile_).headline if stage.error else None
    data = {"compile": compile_.number, "stage": stage.heading(), "message": said}
    headline = f"This was logged in {stage}, and names no recorded layer."
    return Answer("logged", headline, [(level, said), ("then", failure)], data)


def _as_naming_layers(compiles: list[Compile], text: str) -> Answer | None:
    layers = [
        (squeeze(layer.name), compile_, number)
        for compile_ in compiles
        for number, found in compile_.layers.items()
        for layer in found
    ]
    named = layers_in(text, (name for name, _, _ in layers))
    owners = {(c.number, n): Match(c, c.node(n)) for x, c, n in layers if x in named}
    return _one_or_candidates("This message", owners.values())


def _as_naming_nodes(compiles: list[Compile], text: str) -> Answer | None:
    named = nodes_in(text)
    tables = [(c, NodeNames(c)) for c in compiles] if named else []
    matches: list[Match] = []
    for name, line in named:
        found = [Match(c, n) for c, names in tables for n in names.in_message(name)]
        there = [m for m in found if str(m.compile.node(m.node.id).source) == line]
        matches += there or found
    return _one_or_candidates("This message", matches)


def _as_traceback(compiles: list[Compile], text: str) -> Answer | None:
    answers = (_as_many(_by_line, "from", compiles, line) for line in frames_in(text))
    return next(filter(None, answers), None)


def _distinct(matches: Iterable[Match]) -> list[Match]:
    """Drop the nodes that ranks and recompiles repeat, keeping the first compile's copy."""
    first_in: dict[object, Compile] = {}
    found = []
    for match in matches:
        node = match.node
        key = (node.name, node.target, node.module, node.source)
        if first_in.setdefault(key, match.compile) is match.compile:
            found.append(match)
    return found


def _one_or_candidates(subject: str, found: Iterable[Match]) -> Answer | None:
    matches = _distinct(found)
    if not matches:
        return None
    if len(matches) == 1:
        return explain_node(matches[0].compile, matches[0].node.id)
    headline = f"{subject} could mean {len(matches)} nodes. Ask for one of them:"
    return _nodes(headline, "ambiguous", matches)


def _nodes(headline: str, kind: str, matches: list[Match]) -> Answer:
    if kind == "nodes" and len(matches) == 1:
        return explain_node(matches[0].compile, matches[0].node.id)
    several = len({match.compile.number for match in matches}) > 1
    entries, lines = [], []
    for compile_, node in matches:
        ask = f"{node.name}@{node.stage}" if kind == "ambiguous" else node.name
        ask += f" --compile {compile_.number}" if several else ""
        made = made_in(compile_, node.id)
        entries.append(
            {**node_dict(compile_, node), "compile": compile_.number, "ask": ask}
        )
        module = f"in module {node.module}" if node.module else None
        maker = f"made by {made.name}" if made.index else "in the input graph"
        parts = (
            ask,
            short_op(node),
            str(node.source or "source unknown"),
            module,
            maker,
        )
        lines.append("   ".join(part for part in parts if part))
    rows: Rows = [("node", line) for line in at_most(lines, _LISTED, IN_JSON)]
    return Answer(kind, headline, rows, {"nodes": entries})


def _by_name(compile_: Compile, text: str) -> Iterator[Match]:
    """`name@STAGE` picks one of several nodes that have had the name."""
    if asked := re.fullmatch(r"%?(\w+)(?:@([0-9]{1,9}))?", text, re.ASCII):
        stage = int(asked[2]) if asked[2] else None
        for node in NodeNames(compile_).asked(asked[1], stage):
            yield Match(compile_, node)


def _by_layer(compile_: Compile, text: str) -> Iterator[Match]:
    for number, layers in compile_.layers.items():
        if any(squeeze(layer.name) == text for layer in layers):
            yield Match(compile_, compile_.node(number))


def _ops(compile_: Compile, wanted: Iterable[int]) -> Iterator[Match]:
    """The `wanted` nodes in the final graph or, if there are none, the latest of their lineage."""
    ids = set(wanted)
    final = (
        [n for n in compile_.nodes(compile_.stages[-1]) if n.id in ids] if ids else []
    )
    ends = (
        compile_.node(n)
        for n in sorted(ids)
        if ids.isdisjoint(compile_.children.get(n, ()))
    )
    yield from (Match(compile_, node) for node in final or ends)


def _by_line(compile_: Compile, text: str) -> Iterator[Match]:
    asked = re.fullmatch(r"(.+):([0-9]{1,9})", text.replace("\\", "/"))
    if asked is None:
        return
    file, line = "/" + asked[1].removeprefix("./").lstrip("/"), int(asked[2])
    found = (
        number
        for (path, at), ids in ids_by_line(compile_).items()
        if at == line and f"/{path}".replace("\\", "/").endswith(file)
        for number in ids
    )
    yield from _ops(compile_, found)


def _by_module(compile_: Compile, text: str) -> Iterator[Match]:
    return _ops(compile_, ids_by_module(compile_).get(text, ()))


def _by_op(compile_: Compile, text: str) -> Iterator[Match]:
    return _ops(compile_, ids_by_op(compile_).get(text.removeprefix("torch.ops."), ()))


# The most exact first. The page's search tries them by these names, in this order.
READINGS: dict[str, Callable[[list[Compile], str], Answer | None]] = {
    "name": partial(_as_one, _by_name),
    "layer": partial(_as_one, _by_layer),
    "line": partial(_as_many, _by_line, "from"),
    "module": partial(_as_many, _by_module, "in module"),
    "op": partial(_as_many, _by_op, "of op"),
    "trouble": partial(_as_said, ("failure", "finding")),
    "naming_layers": _as_naming_layers,
    "naming_nodes": _as_naming_nodes,
    "logged": partial(_as_said, ("logged",)),
    "traceback": _as_traceback,
}


def _nothing_found(compiles: Sequence[Compile], text: str) -> str:
    nodes = [
        v for compile_ in compiles for versions in compile_.history for v in versions
    ]
    if re.fullmatch(r".+:[0-9]+", text):
        hint = suggestion(text, (str(node.source) for node in nodes if node.source))
        return f"No node comes from {text} in this recording.{hint}"
    if len(text.split()) > 1 and not text.startswith(("[", "Cast")):
        return (
            "This message is no recorded failure or finding, and names no recorded node or layer. "
            "Run `debugtrt why DIR` with no name to see how the compile ended."
        )
    name = text.removeprefix("%")
    choices = {node.name for node in nodes} | {n.module for n in nodes if n.module}
    for compile_ in compiles:
        choices.update(
            layer.name for found in compile_.layers.values() for layer in found
        )
    hint = suggestion(name, choices) or " `debugtrt show DIR STAGE` lists the nodes."
    return f"No node named {name!r} in this recording.{hint}"
