"""Which nodes of two stages should have the same value."""

from __future__ import annotations

from dataclasses import dataclass

from torch.fx import GraphModule

from .hook_api import NodeMatcher, branch_key


@dataclass(frozen=True)
class NodeIds:
    """The nodes of all the graphs at one moment, by key."""

    own: dict[str, int]
    # The id of the node that had its value at the last `Counterparts.mark`.
    earlier: dict[str, int]


class Counterparts:
    """Call `follow` at each stage, and `mark` at each stage that later ones are compared with."""

    def __init__(self) -> None:
        self._matcher = NodeMatcher()
        self._earlier: dict[int, int] = {}  # for the nodes made since the mark

    def follow(self, gm: GraphModule, path: str) -> bool:
        """Whether any node was added, removed or edited, in `gm` or in a graph inside it."""
        changes = self._matcher.update(gm, path)
        # When a node is decomposed, the last of the new nodes has its value.
        last = {
            parents[0].id: number
            for number, (how, parents) in sorted(changes.links.items())
            if how == "from_node"
        }
        heirs = {**changes.stands_for, **{new: old for old, new in last.items()}}
        for new, old in heirs.items():
            self._earlier[new] = self._earlier.get(old, old)
        return bool(changes.added or changes.removed or changes.edited)

    def ids(self) -> NodeIds:
        own = {
            branch_key(path, node.text.name): node.id
            for path, nodes in self._matcher.graphs.items()
            for node in nodes
        }
        return NodeIds(own, {k: self._earlier.get(n, n) for k, n in own.items()})

    def mark(self) -> None:
        self._earlier.clear()
