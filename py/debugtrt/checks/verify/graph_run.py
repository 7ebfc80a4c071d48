"""The run of one stage's graph, and all that a stage is judged on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.counterparts import NodeIds
from ...graphs.execution import Execution, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo
from .comparison import Tolerance
from .signature import OutputRoles


@dataclass(frozen=True)
class GraphRun:
    """One run of a graph. It keeps no intermediate value; to see those, run `graph` again."""

    graph: FrozenGraph
    inputs: Sequence[Any]
    ids: NodeIds
    execution: Execution
    roles: OutputRoles

    @property
    def outputs(self) -> list[Any]:
        """The model's own outputs, without the updates that the graph returns."""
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

    @property
    def is_plain(self) -> bool:
        """Whether the values of the outputs are all that needs comparing."""
        run = self.execution
        is_complex = any(dtype.is_complex for dtype in run.dtypes)
        return not (
            run.error or run.draws or run.aliases or self.update_count or is_complex
        )

    def is_random(self, output: int) -> bool:
        return self.roles.own[output] in self.execution.random

    def node_for(self, output: int) -> Node | None:
        returned = tree_leaves(self.graph.graph.output_node().args)
        own = self.roles.own
        node = returned[own[output]] if output < len(own) else None
        return node if isinstance(node, Node) else None


@dataclass(frozen=True)
class StageGraph:
    """The model as a stage left it. It can be run at any later time."""

    info: GraphHookInfo
    graph: FrozenGraph
    inputs: Sequence[Any]
    ids: NodeIds
    roles: OutputRoles
    added: Sequence[str]  # the inputs that the stage added
    is_changed: bool
    origins: Sequence[str | None]  # see `ExampleInputs.origins`

    def run(self) -> GraphRun:
        execution = execute(self.graph, self.inputs)
        return GraphRun(self.graph, self.inputs, self.ids, execution, self.roles)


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
