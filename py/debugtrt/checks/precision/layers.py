"""Check the values that a converter's layers add between a node's inputs and its result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.analysis import tensors_in
from ...graphs.execution import NodeValue, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import Settings, branch_key, first_line, is_engine
from ...network.definition import Network
from ...network.errors import CannotEvaluate, UndefinedResult
from ...network.evaluation import Observer
from ...network.records import NetworkLayer, NetworkTensor
from .drift import LOW_PRECISION, RUINED, Drift, drift
from .spread import Subject, is_close, used_results

# Each suspect costs a run of the model.
_MOST_SUSPECTS = 8


@dataclass(frozen=True)
class LayerFault:
    """A node that is right in PyTorch, and that low precision ruins in its layers."""

    node: Node
    path: str
    position: int | None
    value: torch.Tensor  # what the layers give
    drift: Drift
    layer: NetworkLayer | None  # the first whose values are not finite
    is_certain: bool  # False if fusing the layers in float32 would save it


class LayerCheck:
    """A callback for a run of the partitioned graph. It holds one network at a time."""

    def __init__(self, graph: FrozenGraph, settings: Settings, is_whole: bool) -> None:
        """`is_whole` says that `graph` is itself the one engine."""
        self.networks = 0
        self.unchecked: dict[str, str] = {}  # the reason, by engine or node
        self.close: list[tuple[Node, float]] = []
        self._suspects: list[LayerFault] = []
        self._settings = settings
        parts = {k: v for k, v in graph.attributes.items() if is_engine(k)}
        self._engines = {"": graph} if is_whole else parts
        self._engine: str | None = None
        self._network: Network | None = None

    def __call__(self, ran: NodeValue) -> None:
        engine = "" if "" in self._engines else ran.path.partition(".")[0]
        tensors = tensors_in((list(ran.inputs.values()), ran.value))
        if engine not in self._engines or not any(
            tensor.dtype in LOW_PRECISION for tensor in tensors
        ):
            return
        if engine != self._engine:
            self._convert(engine)
        for position, tensor in used_results(ran):
            if self._network and tensor.is_floating_point() and not ran.drew:
                try:
                    self._check(ran, position, tensor)
                except (CannotEvaluate, UndefinedResult, ValueError) as error:
                    self.unchecked[ran.node.name] = str(error).rstrip(".")

    def faults(
        self, subject: Subject, outputs: list[Any]
    ) -> Iterator[tuple[LayerFault, Drift]]:
        """Yield each suspect that ruins an output when its layers' value replaces PyTorch's."""
        self._network = None
        for suspect in self._suspects:

            def plant(ran: NodeValue, suspect: LayerFault = suspect) -> None:
                if ran.node is suspect.node:
                    dict(used_results(ran))[suspect.position].copy_(suspect.value)

            run = execute(subject.graph, subject.inputs, on_value=plant, cpu=True)
            pairs = list(
                zip(tensors_in(run.outputs), tensors_in(outputs), strict=False)
            )
            if run.error is not None or any(a.shape != b.shape for a, b in pairs):
                yield suspect, Drift(torch.inf, torch.inf)
                continue
            worst = max((drift(*p) for p in pairs), key=lambda d: d.share, default=None)
            if worst is not None and worst.share > RUINED:
                yield suspect, worst

    def _convert(self, engine: str) -> None:
        from ...network.hook import convert  # imports Torch-TensorRT

        self._engine, self._network = engine, None
        try:
            self._network = convert(self._engines[engine].module(), self._settings)
            self.networks += 1
        except Exception as error:
            why = f"its graph does not convert: {first_line(error)}"
            self.unchecked[engine or "the network"] = why

    def _check(
        self, ran: NodeValue, position: int | None, wanted: torch.Tensor
    ) -> None:
        overflowed: list[NetworkLayer] = []
        peaks = [0.0]

        def observe(layer: NetworkLayer, _: NetworkTensor, value: torch.Tensor) -> None:
            if value.dtype in LOW_PRECISION and value.numel():
                least, most = map(float, value.aminmax())
                if not (least > -torch.inf and most < torch.inf):
                    overflowed.append(layer)
                elif layer.type != "CONSTANT" and is_close(most, value.dtype):
                    # Large negative values are usually masks, so only the maximum counts.
                    peaks.append(most)

        value = self._evaluate(ran, position, observe, unrounded=False)
        if value is None or value.numel() != wanted.numel():
            return
        found = drift(value, wanted)
        if found.share <= RUINED:
            own = tensors_in((list(ran.inputs.values()), wanted))
            if max(peaks) and not any(
                t.numel() and is_close(float(t.float().abs().max()), torch.float16)
                for t in own
            ):
                self.close.append((ran.node, max(peaks)))
            return
        fused = self._evaluate(ran, position, None, unrounded=True)
        is_certain = fused is None or drift(fused, wanted).share > RUINED
        if is_certain and not overflowed:
            self.unchecked[ran.node.name] = "its layers are wrong in any precision"
        elif len(self._suspects) == _MOST_SUSPECTS:
            self.unchecked[ran.node.name] = "too many other nodes go wrong"
        else:
            layer, value = next(iter(overflowed), None), value.reshape(wanted.shape)
            self._suspects.append(
                LayerFault(
                    ran.node, ran.path, position, value, found, layer, is_certain
                )
            )

    def _evaluate(
        self,
        ran: NodeValue,
        position: int | None,
        observer: Observer | None,
        unrounded: bool,
    ) -> torch.Tensor | None:
        """Evaluate the node's layers on PyTorch's inputs. None if the node has no layers."""
        assert self._network is not None
        path = ran.path.removeprefix(self._engine or "").lstrip(".")
        nodes = self._network.nodes

        def results(node: Node) -> list[Any]:
            converted = nodes.get(branch_key(path, node.name))
            return tree_leaves(converted.result) if converted else []

        evaluation = self._network.evaluation(observer, unrounded)
        for source, value in ran.inputs.items():
            for held, given in zip(results(source), tree_leaves(value), strict=False):
                if isinstance(held, NetworkTensor):
                    evaluation.give(held, given)
        result = next(iter(results(ran.node)[position or 0 :]), None)
        return evaluation.value(result) if isinstance(result, NetworkTensor) else None
