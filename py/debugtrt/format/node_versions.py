"""A node as text, and when two versions of one node differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

SLOT = "\0"  # stands for an input node in the text of a node's arguments


class NodeText(NamedTuple):
    name: str
    op: str
    target: str
    args: str  # with a SLOT for each of `inputs`
    inputs: tuple[int, ...]  # ids, which a node keeps when it is renamed or copied
    value: str | None  # shape and dtype; None if tracing left none


class NodeVersion(Protocol):
    """A `NodeText`, or anything else with the fields that say what a node computes."""

    @property
    def op(self) -> str: ...
    @property
    def target(self) -> str: ...
    @property
    def args(self) -> str: ...
    @property
    def inputs(self) -> Sequence[int]: ...
    @property
    def value(self) -> str | None: ...


def differences(
    was: NodeVersion, now: NodeVersion, across_boundaries: Callable[[int], int]
) -> list[str]:
    """Which of "target", "arguments" and "value" differ. A rename is no difference.

    `across_boundaries` gives the id of the node that a submodule's input or result stands for,
    so moving a node into a submodule is no difference either.
    """

    def facts(node: NodeVersion) -> dict[str, object]:
        return {
            # A placeholder's target is only its name.
            "target": (node.op, node.op != "placeholder" and node.target),
            "arguments": (node.args, list(map(across_boundaries, node.inputs))),
            "value": node.value,
        }

    old, new = facts(was), facts(now)
    return [name for name in old if old[name] != new[name]]
