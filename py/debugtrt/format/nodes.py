"""A node as it is recorded, as a line of text, and as a key."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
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
    stack: tuple[SourceLine, ...] = ()  # all the lines outside torch, outermost first
    # `args`, with each value that may be data replaced by its type.
    public: str | None = None


def call_text(target: str, args: str, inputs: Sequence[str]) -> str:
    """`aten.add.Tensor(x, 1)`, with `inputs` in the place of the slots in `args`."""
    pieces = zip(args.split(SLOT), [*inputs, ""], strict=True)
    arguments = "".join(text + name for text, name in pieces)
    return f"{target.removeprefix('torch.ops.')}({arguments})"


def call_of(node: RecordedNode, inputs: Sequence[str]) -> str:
    """What the node does. `inputs` stand for the nodes that it takes."""
    if node.op == "placeholder":
        return "placeholder"
    if node.op == "get_attr":
        return f"get_attr {node.target}"
    return call_text(node.target, node.args, inputs)


def node_line(statement: str, *remarks: object) -> str:
    """A node's line in a listing: its statement, with the known `remarks` as a comment."""
    comment = "  ".join(str(remark) for remark in remarks if remark)
    line = f"{statement}  # {comment}" if comment else statement
    return line.replace("\n", " ")


NodeKey = tuple[str, str | None, str, str | None]


def node_key(node: RecordedNode) -> NodeKey:
    """The node's op, module, arguments and result, which identify it across recordings.

    Its name and its line's number are left out: they shift whenever a release numbers nodes
    differently or the user edits the lines above.
    """
    value = node.value and _unnumbered(node.value)
    return node.target, node.module, _unnumbered(node.args), value


@functools.lru_cache(maxsize=1 << 14)
def _unnumbered(text: str) -> str:
    """Drop the numbers of symbolic sizes such as `s77`, which differ between releases."""
    return re.sub(r"\b([su])\d+\b", r"\1", text)
