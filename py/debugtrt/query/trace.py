"""The life of one node: what made it, from what, and what became of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from ..format.call_stacks import code_rows, users_line
from ..format.from_core import Fallback, code_row, is_engine
from ..format.lists import at_most
from ..format.nodes import RecordedNode
from ..format.records import in_ranges
from .diff import node_dict
from .document import Answer, Rows
from .model import Compile, RecordedStage

_LISTED = 8
EVIDENCE = {
    "from_node": "the tracer's from_node",
    "metadata": "it has that node's metadata",
    "replaced": "it took over the users",
    "inserted": "inserted after it",
    "folded": "constant folding",
    "boundary": "it stands for that node across a submodule's edge",
}


def listing(names: Iterable[str]) -> str:
    return ", ".join(at_most(dict.fromkeys(names), _LISTED))


def short_op(node: RecordedNode) -> str:
    plain = node.op in ("placeholder", "output")
    return node.op if plain else node.target.removeprefix("torch.ops.")


def _with_op(node: RecordedNode) -> str:
    return f"{node.name} ({short_op(node)})"


def reason_for(fallback: Fallback) -> str:
    return fallback.reason + (f" ({fallback.detail})" if fallback.detail else "")


def made_in(compile_: Compile, node: int) -> RecordedStage:
    return compile_.stages[compile_.history[node][0].stage]


def ancestry(compile_: Compile, node: int) -> list[int]:
    """`node`, its parent, and so on for as long as there is just one."""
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
    """The nodes that carry on the work of one that stage number `erased` erased."""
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
    if not node.stack:  # format 1 has none, nor has a node with several origins
        return [("your code", code_row(node.source, node.module))]
    return code_rows(node.stack, node.module, compile_.caller)


def origin_rows(compile_: Compile, number: int) -> Rows:
    rows: Rows = []
    for step in ancestry(compile_, number):
        rows += [("edited by", text) for text in _edits(compile_, step)]
        rows.append(("made by", _making(compile_, step)))
    parts = compile_.folded_into(number)
    weights = [part.target for part in parts if part.op == "get_attr"]
    ops = [_with_op(part) for part in parts if part.op.startswith("call_")]
    return [*rows, ("folded ops", listing(ops)), ("parameters", listing(weights))]


def _edits(compile_: Compile, number: int) -> Iterator[str]:
    """What passes did to the node's op or its constant arguments, the latest first."""
    for was, now in reversed(list(pairwise(compile_.history[number]))):
        if was.op == now.op == "call_function" and (was.target, was.args) != (
            now.target,
            now.args,
        ):
            stage = compile_.stages[now.stage]
            if stage.phase != "decomposition":  # which spells out default arguments
                yield f"{stage}; before that it was {compile_.call(was, now.stage - 1)}"


def _making(compile_: Compile, number: int) -> str:
    first, stage = compile_.history[number][0], made_in(compile_, number)
    link = compile_.links.get(number)
    if stage.index == 0:
        return f"your model: {_with_op(first)} is in the input graph"
    if link is None:
        return f"{stage} made {first.name}, from nodes unknown"
    parents = [compile_.node(parent, stage.index - 1) for parent in link.parents]
    names = [
        f"{_with_op(p)} at {p.source}" if p.source and not first.source else _with_op(p)
        for p in parents
    ]
    evidence = EVIDENCE.get(link.how, link.how)
    return f"{stage} made {first.name} from {listing(names)} [{evidence}]"


def explain_node(compile_: Compile, number: int) -> Answer:
    node, versions = compile_.node(number), compile_.history[number]
    born, erased = made_in(compile_, number), erased_in(compile_, number)
    rows = [("call", compile_.call(node)), ("value", node.value)]
    rows += [*line_rows(compile_, node), *origin_rows(compile_, number)]
    rows.append(
        ("also named", listing(v.name for v in versions if v.name != node.name))
    )

    heirs = []
    if erased:
        heirs = [compile_.node(n) for n in successors(compile_, number, erased.index)]
        became = f": now {listing(map(_with_op, heirs))}" if heirs else ""
        rows.append(("fate", f"erased by {erased}{became}"))
    path = compile_.stages[-1].holds(number)
    family = descendants(compile_, number)
    layers = [layer for member in family for layer in compile_.layers.get(member, ())]
    fallbacks = compile_.report.fallbacks if compile_.report and not erased else []
    fallback = next((f for f in fallbacks if f.node == node.name), None)
    runs_in = None
    if fallback is not None and path in ("", fallback.segment):
        runs_in = "torch"
        rows.append(("runs in", f"PyTorch, {fallback.segment}: {reason_for(fallback)}"))
    elif path and is_engine(path.partition(".")[0]):
        runs_in, fallback = "tensorrt", None
        rows.append(("runs in", f"TensorRT, {path}"))
    rows += [("layer", layer.name) for layer in layers]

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
        "became": [heir.name for heir in heirs],
        "graph_path": path,
        "runs_in": runs_in,
        "reason": fallback.reason if fallback and runs_in else None,
        "layers": [layer._asdict() for layer in layers],
    }
    return Answer("node", f"{node.name} {maker}, and comes from {where}.", rows, data)
