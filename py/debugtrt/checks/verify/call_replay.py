"""The graphs of a finished compile, run again on the inputs of a later call."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ...format.findings import Finding
from ...graphs.analysis import is_discrete, tensors_in
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo, value_of
from .comparison import Tolerance
from .graph_run import StageGraph
from .signature import as_taken_by
from .sizes import example_sizes
from .submodule_check import SubmoduleCheck
from .succession import Succession

_KEEPS_SCORES = re.compile(
    r"\b(view|reshape|_?to(_copy)?|slice|select|squeeze|clone)\b"
)
_GIVES_SCORES = re.compile(r"\b(linear|addmm|mm|matmul|_?(log_)?softmax)\b")


@dataclass(frozen=True)
class CallInputs:
    by_origin: Mapping[str, Any]  # see `ExampleInputs.origins`
    sizes: Mapping[Any, int]  # the value of each symbolic size
    # The replacement for each tensor that the model writes to, by that tensor's id.
    state: Mapping[int, Tensor]

    def given_to(self, stage: StageGraph) -> StageGraph:
        values = self.values(stage.graph, stage.origins, stage.inputs)
        return replace(stage, graph=self._with_state(stage.graph), inputs=values)

    def values(
        self, graph: FrozenGraph, origins: Sequence[str | None], examples: Sequence[Any]
    ) -> list[Any]:
        """A value for each placeholder: the call's if it gave one, or else the example's."""
        values = []
        for node, origin, example in zip(
            graph.placeholders, origins, examples, strict=True
        ):
            traced = value_of(node)
            if origin is not None and origin in self.by_origin:
                example = as_taken_by(node, self.by_origin[origin])
            elif isinstance(
                traced, torch.SymInt
            ):  # a later stage reads it off a tensor
                example = self.sizes.get(traced.node.expr, example)
            values.append(self.state.get(id(example), example))
        return values

    def _with_state(self, graph: FrozenGraph) -> FrozenGraph:
        if not self.state:
            return graph
        stored = {k: self.state.get(id(v), v) for k, v in graph.attributes.items()}
        return replace(graph, attributes=stored)


@dataclass(frozen=True)
class Replay:
    """The graphs of a finished compile. They all share the model's weights."""

    stages: Sequence[StageGraph]  # the first is the reference for calls
    builds: Sequence[tuple[FrozenGraph, GraphHookInfo]]
    origins: Sequence[str | None]  # of the compiled module's inputs
    module_graph: FrozenGraph  # only its placeholders are read

    def inputs(self, flat: Sequence[Any], state: Mapping[int, Tensor]) -> CallInputs:
        pairs = zip(self.origins, flat, strict=True)
        named = {origin: value for origin, value in pairs if origin is not None}
        return CallInputs(named, example_sizes(self.module_graph, flat), state)

    def findings(
        self, inputs: CallInputs, tolerance: Tolerance, submodules: SubmoduleCheck
    ) -> Iterator[Finding]:
        """Repeat the compile's checks for these inputs alone."""
        runs = Succession(tolerance, lambda *_: None)
        first, *later = map(inputs.given_to, self.stages)
        # Discard the first stage's findings, which only say that no graph came before it.
        list(runs.check(first))
        for stage in later:
            if stage.is_changed:
                yield from runs.check(stage)
        for graph, info in self.builds:
            yield from submodules.check(graph, info, runs.latest, False, again=True)
            yield from submodules.check_engines()

    def can_tip(self) -> bool:
        """Whether a rounding error can change some value of the model by a whole step."""
        return any(
            node.op == "call_function"
            and is_discrete(node, value_of(node))
            and any(
                tensor.is_floating_point()
                for used in node.all_input_nodes
                for tensor in tensors_in(value_of(used))
            )
            and "sym_" not in str(node.target)
            for node in self.stages[0].graph.nodes()
        )

    def holds_scores(self, name: str, output: int) -> bool:
        """Whether an output holds scores, judged by its name or by the op that makes it."""
        stage = self.stages[0]
        node = tree_leaves(stage.graph.graph.output_node().args)[
            stage.roles.own[output]
        ]
        while isinstance(node, Node) and _KEEPS_SCORES.search(str(node.target)):
            node = node.args[0]
        is_made_so = isinstance(node, Node) and _GIVES_SCORES.search(str(node.target))
        return bool(is_made_so or re.search(r"logit|score|prob", name))

    def save(self, inputs: CallInputs, file: Path) -> None:
        """Write the reference as an exported program, with `inputs` as its example."""
        stage = inputs.given_to(self.stages[0])
        gm: GraphModule = stage.graph.module()
        example, replaced = [], []
        nodes = gm.graph.find_nodes(op="placeholder")
        for node, origin, value in zip(nodes, stage.origins, stage.inputs, strict=True):
            if isinstance(value, Tensor) and origin in inputs.by_origin:
                example.append(value.detach().clone())
                continue
            with gm.graph.inserting_after(nodes[-1]):
                if isinstance(value, Tensor):
                    gm.register_buffer(f"stored_{node.name}", value.detach())
                    stored = gm.graph.get_attr(f"stored_{node.name}")
                else:
                    stored = gm.graph.call_function(operator.getitem, ([value], 0))
            node.replace_all_uses_with(stored)
            replaced.append(node)
        for node in replaced:
            gm.graph.erase_node(node)
        gm.recompile()
        torch.export.save(torch.export.export(gm, tuple(example)), file)


def from_reference(stages: Sequence[StageGraph]) -> list[StageGraph]:
    """Drop the stages before the first graph that has the compiled module's signature.

    That is usually the input graph. It is a later one if a pass adds inputs, if the graph came with
    its updates among its outputs, or if autocast is on, since its casts show only after
    decomposition.
    """
    autocast = any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    last_added = max((at for at, stage in enumerate(stages) if stage.added), default=0)
    outputs = len(stages[-1].roles.own)
    first = next(
        (
            at
            for at, stage in enumerate(stages)
            if at >= last_added
            and len(stage.roles.own) == outputs
            and not (autocast and stage.graph.under_autocast)
        ),
        len(stages) - 1,
    )
    return [
        replace(stage, graph=replace(stage.graph, under_autocast=False))
        for stage in stages[first:]
    ]
