"""Check the model's state: call the compiled module twice, and see that its writes last."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_unflatten

from ...format.findings import Facts, Finding
from ...graphs.execution import Execution, execute, host_copy
from ...graphs.frozen import constants_of
from ...graphs.hook_api import GraphHookInfo, first_line, value_of
from ...graphs.node_facts import about_node
from ...graphs.operations import reference_mode
from .comparison import Tolerance
from .findings import about_error, finding, not_checked
from .graph_run import GraphRun
from .rounding import beyond_rounding
from .whole import as_scalar_if


@dataclass(frozen=True)
class _Write:
    name: str  # such as "the buffer total" or "the input x"
    node: Node  # the first that writes to it
    before: Tensor


class StateCheck:
    """What two calls of the model do, noted from a graph that still writes in place."""

    def __init__(
        self, run: GraphRun, tolerance: Tolerance, weights: Collection[str]
    ) -> None:
        """`weights` names the graph's inputs that are the model's own tensors."""
        self._run, self._tolerance = run, tolerance
        self._first = run.outputs
        self._after_one_call = run.execution.writes
        self._writes = []
        for key, (node, before) in run.execution.writers.items():
            before = host_copy(before)
            if not _is_same(before, self._after_one_call[key]):
                self._writes.append(_Write(_in_users_words(key, weights), node, before))
        self._second = self._second_call()
        # The stage after which the graph no longer had all the writes.
        self.dropped_by: GraphHookInfo | None = None

    def check(
        self,
        module: GraphModule,
        inputs: Sequence[Any],
        info: GraphHookInfo,
        is_right: bool,
    ) -> Iterator[Finding]:
        """`is_right` is False if the module's numbers are known to be wrong already."""
        try:
            changed, first, second = self._call_twice(module, inputs)
        except Exception as error:
            yield not_checked(info, f"calling the module raised {first_line(error)}")
            return
        lost = False
        for write in self._writes:
            # Stages rename buffers and inputs, so each is recognised by its old value.
            at = next(
                (i for i, t in enumerate(changed) if _is_same(t, write.before)), None
            )
            if at is None:
                lost = True
                yield self._about_loss(write, info)
            else:
                del changed[at]
        if is_right and not lost and not self._run.execution.draws:
            yield from self._check_second_call(first, second, info)

    def _second_call(self, wide: bool = False) -> Execution:
        graph, written = self._run.graph, self._after_one_call
        pairs = zip(graph.placeholders, self._run.inputs, strict=True)
        inputs = [written.get(f"input {node.name}", value) for node, value in pairs]
        stored = {
            k: written.get(f"constant {k}", v) for k, v in graph.attributes.items()
        }
        return execute(replace(graph, attributes=stored), inputs, cpu=wide, wide=wide)

    def _call_twice(
        self, module: GraphModule, inputs: Sequence[Any]
    ) -> tuple[list[Tensor], list[Any], list[Any]]:
        """The old values of the tensors that the first call changed, and both results.

        The module gets copies of the inputs, and of each tensor that may be its state.
        """
        shapes = {write.before.shape for write in self._writes}
        with reference_mode():
            state = {
                name: tensor.detach().clone()
                for name, tensor in constants_of(module).items()
                if tensor.shape in shapes
            }
            nodes = module.graph.find_nodes(op="placeholder")
            given = [
                _copy_for(n, value) for n, value in zip(nodes, inputs, strict=True)
            ]
            tensors = [t for t in (*state.values(), *given) if isinstance(t, Tensor)]
            before = host_copy(tensors)
            spec = module._in_spec if result_spec(module) else None
            args, kwargs = tree_unflatten(given, spec) if spec else (given, {})

            def call() -> list[Any]:
                result = torch.func.functional_call(module, state, tuple(args), kwargs)
                return list(host_copy(tree_leaves(result)))

            first = call()
            pairs = zip(before, host_copy(tensors), strict=True)
            changed = [old for old, new in pairs if not _is_same(old, new)]
            return changed, first, call()

    def _check_second_call(
        self, first: list[Any], second: list[Any], info: GraphHookInfo
    ) -> Iterator[Finding]:
        """Check that the second call reads what the first call wrote."""
        if self._second.error is not None or len(second) != len(self._first):
            return
        exact = functools.cache(lambda: self._second_call(wide=True).outputs)
        for index, at in enumerate(self._run.roles.own):
            want = self._second.outputs[at]
            got = as_scalar_if(want, second[index])
            found = beyond_rounding(want, got, self._tolerance, exact, at)
            was_right = not beyond_rounding(
                self._first[index], as_scalar_if(want, first[index]), self._tolerance
            )
            if found and was_right:
                message = (
                    f"Output {index} is right on the first call, and wrong on the second: "
                    f"{found.text}. The compiled model does not carry its state over."
                )
                facts: Facts = {"right": found.right, "wrong": found.wrong}
                only = self._writes[0].node if len(self._writes) == 1 else None
                yield finding(
                    "lost_write",
                    info,
                    message,
                    about_error(found),
                    facts,
                    at=about_node(only),
                )
                return

    def _about_loss(self, write: _Write, info: GraphHookInfo) -> Finding:
        at, name = about_node(write.node), write.name
        by = f" Stage {self.dropped_by.name} dropped it." if self.dropped_by else ""
        message = (
            f"{at} writes to {name}, and the compiled model does not. The old value "
            f"stays, so whatever reads it after the first call is wrong.{by}"
        )
        cure: Facts = {
            "way_round": "Take the state as an input, return its new value, and store "
            "that outside the compiled model.",
            "difference": f"{name} keeps its old value",
        }
        return finding("lost_write", self.dropped_by or info, message, cure, at=at)


def result_spec(gm: GraphModule) -> Any:
    """How the module nests its results, or None if it returns them as they are in the graph."""
    pytree = getattr(gm.graph._codegen, "pytree_info", None)
    return pytree and pytree.out_spec


def changed_structure(
    was: Any, module: GraphModule, info: GraphHookInfo
) -> Iterator[Finding]:
    """`was` is the `result_spec` that the model had."""
    if was is None or result_spec(module) is not None:
        return
    flat = was.type is tuple and all(child.is_leaf() for child in was.children())
    if not flat and isinstance(module.graph.output_node().args[0], (tuple, list)):
        kind = "tensor" if was.is_leaf() else was.type.__name__
        message = f"The compiled model returns a flat tuple, where the model returns a {kind}."
        message += " The tensor is the tuple's first element." * was.is_leaf()
        yield finding("warning", info, message)


def _copy_for(node: Node, value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.detach().to(getattr(value_of(node), "device", value.device), copy=True)


def _is_same(first: Tensor, second: Tensor) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    return bool(((first == second) | ((first != first) & (second != second))).all())


def _in_users_words(key: str, weights: Collection[str]) -> str:
    """Name a written tensor for the user. As a graph input, the buffer `a.b` is "b_a_b"."""
    kind, _, name = key.partition(" ")
    if kind == "constant" or name in weights:
        return f"the buffer {name.removeprefix('b_')}"
    return f"the input {name}"
