"""The run of one stage's graph, and all that a stage is judged on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.counterparts import NodeIds
from ...graphs.execution import Execution
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo
from .comparison import Tolerance
from .signature import OutputRoles


@dataclass(frozen=True)
class GraphRun:
    """It keeps no value from inside the graph. To see those, run `graph` again."""

    graph: FrozenGraph
    inputs: Sequence[Any]
    ids: NodeIds
    execution: Execution
    roles: OutputRoles

    @property
    def outputs(self) -> list[Any]:
        """The model's own."""
        return [self.execution.outputs[i] for i in self.roles.own]

    @property
    def aliases(self) -> list[str | None]:
        return [self.execution.aliases.get(i) for i in self.roles.own]

    @property
    def updates(self) -> dict[str, Any]:
        """What the graph writes to its inputs and buffers, in place or by returning it."""
        outputs = enumerate(self.execution.outputs)
        returned = {f"output {i}": v for i, v in outputs if i not in self.roles.own}
        return {**self.execution.writes, **returned}

    @property
    def update_count(self) -> int:
        return len(self.execution.writes) + self.roles.total - len(self.roles.own)

    def is_random(self, output: int) -> bool:
        return self.roles.own[output] in self.execution.random

    def node_for(self, output: int) -> Node | None:
        returned = tree_leaves(self.graph.graph.output_node().args)
        own = self.roles.own
        node = returned[own[output]] if output < len(own) else None
        return node if isinstance(node, Node) else None


@dataclass(frozen=True)
class StageEvidence:
    info: GraphHookInfo
    reference: GraphRun  # the input graph's, until a stage is known to depart from it
    previous: GraphRun  # of the last graph that ran
    current: GraphRun
    tolerance: Tolerance
    unchecked: tuple[str, ...]  # the stages between `previous` and this one
    altered: tuple[str, ...]  # the constants whose values this stage changed
    exact: Callable[[], list[Any]]  # the outputs of `previous` in float64
