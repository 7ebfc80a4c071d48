"""Run an engine against its graph and its network, and narrow a difference down to a node."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from ...format.findings import Facts, Finding
from ...graphs.analysis import is_discrete, is_item, used_items
from ...graphs.execution import NodeValue, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import Engine, GraphHookInfo, Settings, first_line, value_of
from ...graphs.node_facts import about_node
from ...graphs.remedies import excluding
from ...network.definition import Network
from ...network.errors import LayerError
from .comparison import Difference, Tolerance, coarsest
from .findings import about_error, finding, not_checked
from .rounding import beyond_rounding, exact_outputs
from .runner import EngineRunner
from .ties import is_tipped
from .whole import as_scalar_if, network_outputs

# TensorRT's runtimes have no error type for a lack of memory, so it is recognised by the text. An
# engine allocates its memory when it creates an execution context, at its first call.
_NO_MEMORY = re.compile(
    r"(?i)out ?of ?memory|(failed|unable) to \w+ .*execution context"
)


@dataclass(frozen=True)
class EngineCheck:
    """One engine, on the inputs that reach its graph in PyTorch.

    ::

        run(engine)
        ├── _matches_network()      the network's fault, which is reported already?
        └── _mismatch()
            ├── _first_bad_node()   bisects, building an engine for each part
            └── _is_tie()
    """

    info: GraphHookInfo  # of its build
    graph: FrozenGraph
    inputs: Sequence[Any]
    runner: EngineRunner
    tolerance: Tolerance
    network: Network | None
    network_is_right: bool | None  # None if it was not checked whole

    def run(self, engine: Engine) -> Finding | None:
        """None if the engine is right, or does just what a faulty network asks of it."""
        info, expected = self.info, execute(self.graph, self.inputs)
        if expected.error is not None:
            return not_checked(info, expected.error)
        if expected.draws:
            return not_checked(info, "the engine draws random numbers of its own.")
        try:
            outputs = self.runner.run(engine, self.inputs, info.settings)
        except Exception as error:
            if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
                return not_checked(
                    info, f"running the engine raised {first_line(error)}"
                )
            detail = f"running it raised {first_line(error)}"
            return self._finding(detail, about_error(Difference(detail)))
        tolerance = for_engines(self.tolerance, expected.dtypes, info.settings)
        exact = exact_outputs(self.graph, self.inputs)
        found = _compare(expected.outputs, outputs, tolerance, exact)
        if found is None:
            return None
        if not self._matches_network(outputs, tolerance):
            return self._mismatch(found, tolerance)
        if self.network_is_right is None:
            reason = "the engine matches its network, but the network was not checked as a whole."
            return not_checked(info, reason)
        return None

    def _matches_network(self, outputs: list[Any], tolerance: Tolerance) -> bool:
        if self.network is None:
            return False
        try:
            asked = network_outputs(self.network, self.inputs)
        except LayerError:  # if the network is undefined, TensorRT may give anything
            return self.network_is_right is False
        return _compare(outputs, list(asked), tolerance) is None

    def _mismatch(self, found: Difference, tolerance: Tolerance) -> Finding:
        errors = about_error(found)
        try:
            first = self._first_bad_node(tolerance)
            tie = first is not None and self._is_tie(first[0], tolerance)
        except Exception as error:
            unknown = f"The node is unknown: a part raised {first_line(error)}"
            return self._finding(f"{found.text}. {unknown}", errors)
        if first is None:
            detail = f"{found.text}. No part of it goes wrong when built alone"
            return self._finding(detail, errors)
        node, at_node = first
        at = about_node(node)
        if tie:
            reason = f"rounding tips a near tie at {at}, so its output differs."
            return not_checked(self.info, reason).with_facts({"is_tie": True})
        return self._finding(
            f"{at} is the first node to differ: {at_node.text}",
            about_error(at_node),
            {"output": found.text, "rtol": found.rtol, "atol": found.atol},
            node=node,
        )

    def _finding(self, detail: str, *facts: Facts, node: Node | None = None) -> Finding:
        info, known = self.info, self.network_is_right is True
        message = (
            f"Engine {info.name} (stage {info.index}) differs from its graph: {detail}."
        )
        # After a refit, it may be Torch-TensorRT that put the wrong weights in.
        blamed = "TensorRT" if known and not info.is_refit else None
        if blamed:
            message += " Its network is right, so report this to TensorRT."
        elif info.is_refit:
            message += " It has just been refitted."
        at, remedy = about_node(node), excluding([node] if node else [], info.settings)
        facts += ({"fault_of": blamed},)
        return finding("engine_mismatch", info, message, *facts, at=at, remedy=remedy)

    def _first_bad_node(self, tolerance: Tolerance) -> tuple[Node, Difference] | None:
        """Bisect for the first node that makes the engine wrong when the graph is cut after it.

        Making every node an output would take one build, but would stop TensorRT fusing them.
        """
        calls = (node for node in self.graph.graph.nodes if node.op == "call_function")
        ops = [node for node in calls if not is_item(node) and _results(node)]
        found: dict[int, Difference | None] = {}

        def is_wrong_up_to(last: int) -> bool:
            part = self.graph.returning(_still_needed(ops[: last + 1]))
            expected = execute(part, self.inputs)
            if expected.error is not None:
                raise RuntimeError(expected.error)
            exact = exact_outputs(part, self.inputs)
            found[last] = _compare(
                expected.outputs, self._built(part), tolerance, exact
            )
            return found[last] is not None

        first = bisect.bisect_left(range(len(ops)), True, key=is_wrong_up_to)
        differs = found.get(first)
        return None if differs is None else (ops[first], differs)

    def _is_tie(self, node: Node, tolerance: Tolerance) -> bool:
        """Whether a discrete op is right for the inputs that it had inside the engine."""
        if not is_discrete(node, value_of(node)):
            return False
        computed = [
            used
            for used in node.all_input_nodes
            if used.op == "call_function" and isinstance(value_of(used), torch.Tensor)
        ]
        results = _results(node)
        part = self.graph.returning([*computed, *results.values()])
        outputs = self._built(part)
        seen: list[NodeValue] = []

        def keep(ran: NodeValue) -> None:
            seen.extend([ran] if ran.key == node.name else [])

        execute(part, self.inputs, on_value=keep)
        inputs = dict(zip(computed, outputs, strict=False))
        (ran,) = seen
        # `part` is a copy, whose nodes have the same names.
        theirs = {
            n: inputs[used]
            for n in ran.inputs
            for used in inputs
            if n.name == used.name
        }
        given = dict(zip(results, outputs[len(computed) :], strict=False))
        return is_tipped(ran, theirs, given, tolerance)

    def _built(self, part: FrozenGraph) -> list[Any]:
        settings = self.info.settings
        return self.runner.run(self.runner.build(part, settings), self.inputs, settings)


def _compare(
    expected: list[Any],
    outputs: list[Any],
    tolerance: Tolerance,
    exact: Callable[[], list[Any]] = list,
) -> Difference | None:
    if len(outputs) < len(expected):
        return Difference(f"{len(outputs)} values in place of {len(expected)}")
    # An engine that updates a cache in place returns that too, after the graph's outputs.
    found = (
        beyond_rounding(want, as_scalar_if(want, got), tolerance, exact, index)
        for index, (want, got) in enumerate(zip(expected, outputs, strict=False))
    )
    return next(filter(None, found), None)


def for_engines(
    tolerance: Tolerance, dtypes: set[torch.dtype], settings: Settings
) -> Tolerance:
    allowed = [*dtypes, torch.float32]
    if not settings.disable_tf32:
        allowed.append(torch.float16)  # TF32 has as many significant bits as float16
    enabled = getattr(settings, "enabled_precisions", None) or ()
    allowed += [
        p.try_to(torch.dtype, use_default=True) or torch.bfloat16 for p in enabled
    ]
    return replace(tolerance, precision=coarsest(allowed), recast=True)


def _results(node: Node) -> dict[int | None, Node]:
    """The nodes that hold those result tensors of `node` that are used, by position."""
    if isinstance(value_of(node), torch.Tensor):
        return {None: node} if node.users else {}
    items = used_items(node).items()
    return {at: item for at, item in items if isinstance(value_of(item), torch.Tensor)}


def _still_needed(ops: Sequence[Node]) -> list[Node]:
    """The results of `ops` that later nodes read."""
    inside = set(ops)
    results = [result for op in ops for result in _results(op).values()]
    return [result for result in results if not inside.issuperset(result.users)]
