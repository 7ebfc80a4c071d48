"""Which layers and tensors depend on which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .records import NetworkLayer, NetworkTensor


class Wiring:
    def __init__(self, layers: Sequence[NetworkLayer]) -> None:
        self.producer = {tensor: layer for layer in layers for tensor in layer.outputs}
        self.boundary: dict[int | None, list[NetworkLayer]] = defaultdict(list)
        for layer in layers:
            if layer.construct is not None:
                self.boundary[layer.construct].append(layer)
        self.sources = {layer: self._sources(layer) for layer in layers}
        self._consumers: dict[NetworkTensor, list[NetworkLayer]] = defaultdict(list)
        for layer, sources in self.sources.items():
            for tensor in sources:
                self._consumers[tensor].append(layer)
        # For each loop, the layers whose values change from one iteration to the next.
        self.body = {
            construct: self._body(boundary)
            for construct, boundary in self.boundary.items()
            if any(layer.type == "LOOP_OUTPUT" for layer in boundary)
        }
        self.in_loop = {layer for body in self.body.values() for layer in body}

    def _sources(self, layer: NetworkLayer) -> list[NetworkTensor]:
        """The tensors that a layer's value depends on, the earliest made first.

        Evaluating in that order leaves a weight's cast or transpose until just before
        its use, so that the copies are not all alive at once.
        """
        readers = [layer]
        if layer.type == "LOOP_OUTPUT":  # one run of the loop gives all its outputs
            readers = self.boundary[layer.construct]
        elif layer.type == "CONDITIONAL_OUTPUT":
            readers += self.parts(layer, "CONDITION")
        tensors = dict.fromkeys(t for each in readers for t in each.inputs if t)
        return sorted(
            tensors, key=lambda t: self.producer[t].index if t in self.producer else -1
        )

    def _body(self, boundary: Sequence[NetworkLayer]) -> set[NetworkLayer]:
        starts = [each for each in boundary if each.type in ("RECURRENCE", "ITERATOR")]
        tensors = [tensor for layer in starts for tensor in layer.outputs]
        return {*starts, *self.downstream(tensors, lambda layer: layer not in boundary)}

    def parts(self, layer: NetworkLayer, kind: str) -> list[NetworkLayer]:
        """The layers of one type on the same loop's or conditional's boundary."""
        return [each for each in self.boundary[layer.construct] if each.type == kind]

    def downstream(
        self,
        tensors: Iterable[NetworkTensor],
        through: Callable[[NetworkLayer], bool] = lambda layer: True,
    ) -> set[NetworkLayer]:
        found: set[NetworkLayer] = set()
        waiting = list(tensors)
        while waiting:
            for layer in self._consumers.get(waiting.pop(), ()):
                if layer not in found and through(layer):
                    found.add(layer)
                    waiting += layer.outputs
        return found

    def upstream(self, tensors: Iterable[NetworkTensor]) -> set[NetworkLayer]:
        found: set[NetworkLayer] = set()
        waiting = list(tensors)
        while waiting:
            layer = self.producer.get(waiting.pop())
            if layer is not None and layer not in found:
                found.add(layer)
                waiting += self.sources[layer]
        return found
