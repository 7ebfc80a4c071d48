"""The life of one node: what made it, from what, and what became of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from ..format.call_stacks import code_rows, users_line
from ..format.from_core import Fallback, SourceLine, code_row, differences, is_engine
from ..format.lists import at_most
from ..format.nodes import RecordedNode
from ..format.records import in_ranges
from .diff import node_dict
from .document import Answer, Mention, Phrase, Rows
from .model import Compile, RecordedStage

_LISTED = 8
_EVIDENCE = {
    "from_node": "the tracer's from_node",
    "metadata": "it has that node's metadata",
    "replaced": "it took over the users",
    "inserted": "inserted after it",
    "folded": "constant folding",
    "boundary": "it stands for that node across a submodule's edge",
}


def listing(names: Iterable[str]) -> str:
    parts = (
        part for name in at_most(dict.fromkeys(names), _LISTED) for part in (", ", name)
    )
    return Phrase(*list(parts)[1:])


def short_op(node: RecordedNode) -> str:
    plain = node.op in ("placeholder", "output")
    return node.op if plain else node.target.removeprefix("torch.ops.")


def _named(node: RecordedNode) -> Mention:
    return Mention(node.name, "node", node.id)


def _with_op(node: RecordedNode) -> str:
    return Phrase(_named(node), f" ({short_op(node)})")


def _stage(stage: RecordedStage) -> Mention:
    return Mention(str(stage), "stage", stage.index)


def reason_for(fallback: Fallback) -> str:
    return fallback.reason + (f" ({fallback.detail})" if fallback.detail else "")


def made_in(compile_: Compile, node: int) -> RecordedStage:
    return compile_.stages[compile_.history[node][0].stage]


def ancestry(compile_: Compile, node: int) -> list[int]:
    """`node`, its parent, and so on, for as long as each node has exactly one parent."""
    chain = [node]
    while (link := compile_.links.get(chain[-1])) and len(link.parents) == 1:
        if link.how == "inserted":
            break
        chain.append(link.parents[0])
    return chain


def erased_in(compile_: Compile, node: int) -> RecordedStage | None:
    previous, home = None, None
    for stage in compile_.stages[compile_.history[node][-1].stage :]:
        if previous is None:
            home = stage.holds(node)
        elif stage.graphs is not previous and home in stage.graphs.touched:
            home = stage.holds(node, stage.graphs.touched)
        if home is None:
            return stage
        previous = stage.graphs
    return None


def successors(compile_: Compile, node: int, erased: int) -> list[int]:
    """The nodes that carry on the work of `node`, which stage number `erased` erased."""
    found = [
        child
        for child in compile_.children.get(node, ())
        if compile_.links[child].how not in ("boundary", "inserted")
    ]
    if found:
        return found
    if node in compile_.replaced:
        return [compile_.replaced[node]]
    constants = compile_.constants.get(node, ())
    return [c for c in constants if made_in(compile_, c).index <= erased]


def descendants(compile_: Compile, node: int) -> list[int]:
    """`node` and all that was made from it, not counting what merely replaced it."""
    found, seen = [node], {node}
    for number in found:
        for child in compile_.children.get(number, ()):
            if child not in seen and compile_.links[child].how != "inserted":
                seen.add(child)
                found.append(child)
    return found


def line_rows(compile_: Compile, node: RecordedNode) -> Rows:
    # Format 1 has no stacks, and a node with several origins has none.
    if not node.stack:
        row = code_row(node.source, node.module)
        return [("your code", _with_mentions(row, node.source, node.module))]
    rows = code_rows(node.stack, node.module, compile_.caller)
    places = (users_line(node.stack), node.module), (node.stack[-1], None)
    return [
        (label, row and _with_mentions(row, *place))
        for (label, row), place in zip(rows, places, strict=True)
    ]


def _with_mentions(row: str, line: SourceLine | None, module: str | None) -> str:
    """Turn the line and the module in `row`, which `code_row` gave as plain text, into mentions."""
    end = [Mention(module, "module", module)] if module else []
    row = row.removesuffix(module or "")
    if line is None:
        return Phrase(row, *end)
    before, place, rest = row.partition(str(line))
    gap, code, after = rest.partition(line.text) if line.text else (rest, "", "")
    quoted = [Mention(code, "code")] if code else []
    return Phrase(before, Mention(place, "line", line), gap, *quoted, after, *end)


def origin_rows(compile_: Compile, number: int) -> Rows:
    rows: Rows = []
    for step in ancestry(compile_, number):
        rows += [("edited by", text) for text in _edits(compile_, step)]
        rows.append(("made by", _making(compile_, step)))
    if parts := compile_.folded_into(number):
        weights = (Mention(p.target, "node", p.id) for p in parts if p.op == "get_attr")
        ops = [_with_op(part) for part in parts if part.op.startswith("call_")]
        rows += [
            ("folded ops", listing(ops)),
            ("parameters", listing(map(Phrase, weights))),
        ]
    return rows


def _edits(compile_: Compile, number: int) -> Iterator[str]:
    """What passes did to the node's op or its constant arguments, the latest first."""
    for was, now in reversed(list(pairwise(compile_.history[number]))):
        if was.op == now.op == "call_function" and not _is_same_call(was, now):
            stage = compile_.stages[now.stage]
            # Decomposition spells out default arguments, which is no real edit.
            if stage.phase != "decomposition":
                yield _before_that(compile_, stage, was)


def _is_same_call(was: RecordedNode, now: RecordedNode) -> bool:
    return (was.target, was.args) == (now.target, now.args)


def _before_that(compile_: Compile, stage: RecordedStage, was: RecordedNode) -> str:
    call = Mention(compile_.call(was, stage.index - 1), "code")
    return Phrase(_stage(stage), "; before that it was ", call)


def _side_effects(compile_: Compile, number: int) -> Iterator[tuple[str, str]]:
    """The stages that gave the node other inputs or another value, the latest first."""
    for was, now in reversed(list(pairwise(compile_.history[number]))):
        stage = compile_.stages[now.stage]
        changed = differences(was, now, compile_.across_boundaries)
        # Decomposition makes the inputs of nearly every node anew.
        is_rewired = "arguments" in changed and stage.phase != "decomposition"
        if is_rewired and _is_same_call(was, now):
            yield "rewired by", _before_that(compile_, stage, was)
        if "value" in changed and was.value:
            yield "value was", Phrase(was.value, ", until ", _stage(stage))


def _making(compile_: Compile, number: int) -> str:
    first, stage = compile_.history[number][0], made_in(compile_, number)
    link = compile_.links.get(number)
    if stage.index == 0:
        return Phrase("your model: ", _with_op(first), " is in the input graph")
    made = Phrase(_stage(stage), " made ", _named(first))
    if link is None:
        return Phrase(made, ", from nodes unknown")
    parents = [compile_.node(parent, stage.index - 1) for parent in link.parents]
    names = [
        Phrase(_with_op(p), f" at {p.source}" if p.source and not first.source else "")
        for p in parents
    ]
    evidence = _EVIDENCE.get(link.how, link.how)
    return Phrase(made, " from ", listing(names), f" [{evidence}]")


def history_rows(compile_: Compile, number: int, erased: RecordedStage | None) -> Rows:
    """Where the node came from, and what became of it. `erased` is the stage that erased it."""
    *earlier, node = compile_.history[number]
    rows = [*origin_rows(compile_, number), *_side_effects(compile_, number)]
    if names := [version.name for version in earlier if version.name != node.name]:
        rows.append(("also named", listing(names)))
    if erased:
        heirs = map(compile_.node, successors(compile_, number, erased.index))
        became = listing(map(_with_op, heirs))
        fate = Phrase("erased by ", _stage(erased), ": now " if became else "", became)
        rows.append(("fate", fate))
    return rows


def placement(
    fallback: Fallback | None, path: str | None
) -> tuple[str | None, str | None]:
    """Where a node of the last stage's graph `path` runs: as a key, and in words.

    `fallback` is the partition report's entry with the node's name, if there is one.
    """
    if fallback is not None and path in ("", fallback.segment):
        return "torch", f"PyTorch, {fallback.segment}: {reason_for(fallback)}"
    if path and is_engine(path.partition(".")[0]):
        return "tensorrt", f"TensorRT, {path}"
    return None, None


def explain_node(compile_: Compile, number: int) -> Answer:
    node = compile_.node(number)
    born, erased = made_in(compile_, number), erased_in(compile_, number)
    heirs = successors(compile_, number, erased.index) if erased else []
    path = compile_.stages[-1].holds(number)
    family = descendants(compile_, number)
    layers = [layer for member in family for layer in compile_.layers.get(member, ())]
    fallbacks = compile_.report.fallbacks if compile_.report else []
    fallback = next((f for f in fallbacks if f.node == node.name), None)
    runs_in, where_it_runs = placement(fallback, path)
    rows = [
        ("call", compile_.call(node)),
        ("value", node.value),
        *line_rows(compile_, node),
        *history_rows(compile_, number, erased),
        ("runs in", where_it_runs),
        *(("layer", layer.name) for layer in layers),
    ]

    link = compile_.links.get(number)
    own = users_line(node.stack)
    where = own or node.source or "an unknown line"
    maker = "is in the input graph" if born.index == 0 else f"was made by {born}"
    data = {
        **node_dict(compile_, node),
        "compile": compile_.number,
        "source_file": node.source.file if node.source else None,
        "source_text": node.source.text if node.source else None,
        "user_source": str(own) if own else None,
        "stack": [line._asdict() for line in node.stack],
        "made_by": {"index": born.index, "phase": born.phase, "name": born.name},
        "how": link.how if link else None,
        "parents": [
            node_dict(compile_, compile_.node(parent, born.index - 1), born.index - 1)
            for parent in (link.parents if link else ())
        ],
        "kept_by": [
            {"stage": stage.index, "how": how}
            for stage in compile_.stages
            for how, ranges in stage.kept.items()
            if in_ranges(number, ranges)
        ],
        "folded": [node_dict(compile_, part) for part in compile_.folded_into(number)],
        "erased_by": erased.index if erased else None,
        "became": [compile_.node(heir).name for heir in heirs],
        "graph_path": path,
        "runs_in": runs_in,
        "reason": fallback.reason if fallback and runs_in == "torch" else None,
        "layers": [layer._asdict() for layer in layers],
    }
    return Answer("node", f"{node.name} {maker}, and comes from {where}.", rows, data)
