"""The inputs that reach each engine's graph when the model runs in PyTorch, and
whether the engine takes them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ...format.findings import Finding
from ...graphs.execution import StopRun, execute, host_copy
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo, is_engine
from ...graphs.node_facts import about_node
from ...graphs.remedies import excluding
from ...graphs.stored import CannotRun
from .findings import finding
from .graph_run import GraphRun
from .sizes import Probe


class EngineInputs:
    """Captures all engines' inputs in one run of the model. Each engine takes its own once."""

    def __init__(self) -> None:
        self._model: GraphRun | None = None
        self._taken: set[tuple[Probe, str]] = set()
        # For each probe: the inputs by engine, and why the run ended if it ended early.
        self._found: dict[Probe, tuple[dict[str, Any], str | None]] = {}

    def take(self, model: GraphRun, probe: Probe, path: str) -> Sequence[Any]:
        """Raises CannotRun if PyTorch does not get as far as the engine at `path`."""
        if not path:
            return probe.inputs(model.graph, model.inputs)
        if model is not self._model:  # a stage between two builds has changed the model
            self._model, self._found = model, {}
        if probe not in self._found:
            self._found[probe] = self._capture(model, probe)
        inputs, error = self._found[probe]
        self._taken.add((probe, path))
        if path not in inputs:
            raise CannotRun(error or "nothing calls it")
        found: Sequence[Any] = inputs.pop(path)
        return found

    def _capture(
        self, model: GraphRun, probe: Probe
    ) -> tuple[dict[str, Any], str | None]:
        engines = filter(is_engine, model.graph.attributes)
        wanted = {path for path in engines if (probe, path) not in self._taken}
        found: dict[str, Any] = {}

        def keep(path: str, inputs: Sequence[Any]) -> None:
            if path in wanted:
                found[path] = host_copy(list(inputs))
                if len(found) == len(wanted):
                    raise StopRun

        # Resized inputs may hold an index out of range, which would be fatal on a GPU.
        cpu = probe.sizes is not None
        inputs = probe.inputs(model.graph, model.inputs)
        return found, execute(model.graph, inputs, on_enter=keep, cpu=cpu).error


def refusals(
    engine: FrozenGraph, inputs: Sequence[Any], model: FrozenGraph, info: GraphHookInfo
) -> Iterator[Finding]:
    """A finding if the engine is built for other shapes than the model's example gives it."""
    for node, spec, value in zip(
        engine.placeholders, info.inputs, inputs, strict=False
    ):
        shape: Any = getattr(spec, "shape", None)
        if not isinstance(value, torch.Tensor) or getattr(
            spec, "is_shape_tensor", True
        ):
            continue
        is_range = isinstance(shape, dict)
        least, most = (
            tuple(shape[k] if is_range else shape) for k in ("min_shape", "max_shape")
        )
        sizes = zip(least, value.shape, most, strict=False)
        if all(low <= size <= high for low, size, high in sizes):
            continue
        named = (
            n for n in model.nodes() if n.name == node.name and n.op == "call_function"
        )
        at = about_node(next(named, node))
        taken = f"{least}" if least == most else f"{least} to {most}"
        message = (
            f"{at} has the shape {tuple(value.shape)} for the example inputs, and "
            f"engine {info.graph_path or info.name} is built for {taken}, so it refuses the "
            "first call. If that size depends on data, bound it with torch._check."
        )
        remedy = excluding(node.users, info.settings)
        yield finding("call_refused", info, message, at=at, remedy=remedy)
        return
