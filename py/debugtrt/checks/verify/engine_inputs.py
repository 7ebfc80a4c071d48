"""The inputs that reach each engine's graph when the model runs in PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...graphs.execution import StopRun, execute, host_copy
from ...graphs.hook_api import is_engine
from ...graphs.stored import CannotRun
from .graph_run import GraphRun
from .sizes import Probe


class EngineInputs:
    """One run of the model serves all its engines. Each takes its inputs once."""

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
