"""A node as it is recorded, as a line of text, and as a key."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .from_core import SLOT, SourceLine


class RecordedNode(NamedTuple):
    """One version of a node. None means unknown."""

    id: int
    stage: int  # the stage that wrote this version
    name: str
    op: str
    target: str
    args: str  # with a SLOT for each of `inputs`
    inputs: list[int]
    value: str | None
    module: str | None
    source: SourceLine | None  # the innermost line outside torch
    stack: tuple[SourceLine, ...] = ()  # all such lines, outermost first


def call_text(target: str, args: str, inputs: Sequence[str]) -> str:
    """`aten.add.Tensor(x, 1)`, with `inputs` in the place of the slots in `args`."""
    pieces = zip(args.split(SLOT), [*inputs, ""], strict=True)
    arguments = "".join(text + name for text, name in pieces)
    return f"{target.removeprefix('torch.ops.')}({arguments})"


def node_line(statement: str, *remarks: object) -> str:
    """A node in a listing: its statement, and those `remarks` that are known as a comment."""
    comment = "  ".join(str(remark) for remark in remarks if remark)
    line = f"{statement}  # {comment}" if comment else statement
    return line.replace("\n", " ")


class NodeKey(NamedTuple):
    """Names the same node in another recording of the same model.

    It holds neither the node's name nor its line's number, which shift whenever a release
    numbers nodes differently or the user edits the lines above.
    """

    op: str  # the target of a call; for any other node, its kind
    module: str | None
    file: str | None
    code: str | None  # the text of the source line
    occurrence: int  # among the nodes that agree in all else, in the order of execution


def node_keys(nodes: Iterable[RecordedNode]) -> dict[int, NodeKey]:
    """The key of each of `nodes`, by id. Give them in the order of execution."""
    counts: Counter[object] = Counter()
    keys = {}
    for node in nodes:
        op = node.target if node.op in ("call_function", "call_method") else node.op
        source = node.source
        file, code = (source.file_name, source.text) if source else (None, None)
        kind = op, node.module, file, code
        keys[node.id] = NodeKey(*kind, counts[kind])
        counts[kind] += 1
    return keys
