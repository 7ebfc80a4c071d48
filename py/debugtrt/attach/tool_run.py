"""The fork's `CompileRun`, extended with the fields and the hook options of debugtrt."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule

from ..core.compile_info import CompileInfo
from ..core.compile_run import CompileRun, path_of
from ..core.hook_calls import check_hook, name_of
from ..core.hook_info import GraphHook, Phase
from ..core.hooks import Graph, RunningStage
from ..format.partition_report import PartitionReport
from ..graphs.hook_api.deferred import (
    Deferred,
    example_inputs,
    lifted_weights,
    specs_of,
)
from ..graphs.hook_api.info import GraphHookInfo, SignatureChange
from ..graphs.hook_api.matching import WATCHER
from .requests import is_skipped
from .wishes import ignored_options

if TYPE_CHECKING:
    from ..core.partition_notes import PartitionNotes
    from ..core.protocols import CompilationSettings, ConversionContext

# By the name that the edit table gives to the stage.
SIGNATURE_CHANGES = {
    "run_decompositions": SignatureChange.FUNCTIONALIZED,
    "aot_export_joint_simple": SignatureChange.FUNCTIONALIZED,
    "aot_autograd": SignatureChange.AUTOGRAD,
    "module": SignatureChange.UNLIFTED,
    "remove_sym_nodes": SignatureChange.SYMBOLS_REMOVED,
    "lift_mutated_buffers": SignatureChange.BUFFERS_LIFTED,
    "inline_lifted_buffers_into_gm": SignatureChange.BUFFERS_INLINED,
    "hide_copyback_outputs": SignatureChange.UPDATES_HIDDEN,
    "_insert_complex_io_adapters": SignatureChange.COMPLEX_RESTORED,
}


class ToolRun(CompileRun):
    """Gives hooks a `GraphHookInfo`, and obeys a hook object's optional attributes.

    Those are `before_stage`, `read_only` and `uses_code`.
    """

    info_type = GraphHookInfo

    def __init__(
        self,
        hooks: Sequence[GraphHook],
        settings: CompilationSettings,
        at: RunningStage,
        inputs: Sequence[object],
    ) -> None:
        held: Any = example_inputs(inputs)
        super().__init__(hooks, settings, at, held)
        self.partition_notes: PartitionNotes | None = None
        self._weights = lifted_weights(at.graph)
        self._reports: dict[object, Deferred] = {}  # one for each partitioning
        self._findings: list[dict[str, Any]] = []
        self._engine: Deferred | None = None  # if the whole graph became one engine
        self._network: tuple[ConversionContext, list[torch.Tensor]] | None = None
        self._lent: dict[str, Callable[[], object]] = {}  # see `_lend`
        self._is_before = False  # whether the hooks are being called before a stage
        self._listeners: list[Any] = [h for h in hooks if hasattr(h, "before_stage")]
        for hook in self._listeners:
            check_hook(hook.before_stage, f"{name_of(hook)}.before_stage")

    def begin(self, stage: RunningStage) -> None:
        if self._hook_error is not None:
            # 2.11's conversion to a serialized engine logs any error, and then goes on.
            raise self._hook_error
        super().begin(stage)
        self._say_what_it_is(stage)
        self._network = None
        if not isinstance(stage.graph, GraphModule):
            self._weights = lifted_weights(stage.graph)
        if self._listeners:
            self._is_before = True
            try:
                self.call_hooks(stage, self.info(stage))
            finally:
                self._is_before = False
            self.start_clock()

    def _say_what_it_is(self, stage: RunningStage) -> None:
        facts, name = stage.facts, stage.name
        if facts.get("is_pass"):
            facts["skipped"] = is_skipped(name)
            if name == "rule_based_autocast":
                facts["changes_precision"] = bool(self.settings.enable_autocast)
        elif stage.phase is Phase.SUBMODULE:
            facts["inputs"] = specs_of(stage.gm)
        else:
            facts["changes_signature"] = SIGNATURE_CHANGES.get(name)
            facts["changes_precision"] = name == "inline_autocast_regions"

    def hold_network(self, ctx: ConversionContext) -> None:
        """Keep the weights that the network points into, which the build lets go of."""
        if self.open is not None and self.open.facts.get("is_build"):
            self._network = ctx, list(ctx.cpu_weights_reference_holder)

    def end(self, stage: RunningStage) -> None:
        if isinstance(stage.result, Graph):
            if not stage.facts.get("is_pass"):
                self._weights = lifted_weights(stage.result)
        elif isinstance(stage.result, torch.nn.Module):
            stage.facts["engine"] = Deferred(weakref.ref(stage.result))
            if not path_of(stage):
                self._engine = stage.facts["engine"]
        if stage.phase is Phase.COMPILED:
            stage.facts["engine"] = self._engine
        super().end(stage)

    def fail(self, error: BaseException) -> None:
        # 2.11 logs a failed conversion to a serialized engine, and then reads its result.
        if isinstance(error, UnboundLocalError) and self.open and self._raised:
            error = self._raised
        super().fail(error)

    def info(self, stage: RunningStage) -> CompileInfo:
        facts = {**stage.facts, "findings": self._findings}
        if not path_of(stage):
            facts["weights"] = self._weights
        if stage.phase in (Phase.PARTITION, Phase.COMPILED) and not self._is_before:
            facts["report"] = self._report()
        lent = self._lent = {}
        for name in ("context", "plan", "network", "ignored_options"):
            facts[name] = Deferred(functools.partial(_if_still_lent, lent, name))
        return super().info(replace(stage, facts=facts))

    def _report(self) -> Deferred | None:
        build = self.partition_notes.report if self.partition_notes else None
        if build is not None and build not in self._reports:
            self._reports[build] = _as_stored(build)
        return self._reports.get(build)

    def call_hooks(self, stage: RunningStage, info: Any) -> None:
        self._lend(stage, info)
        try:
            super().call_hooks(stage, info)
        finally:
            self._lent.clear()
            self._network = None

    def _lend(self, stage: RunningStage, info: GraphHookInfo) -> None:
        """Make the fields readable that last only while the hooks are being called."""
        gm = stage.gm
        self._lent.update(
            context=self._context,
            plan=lambda: getattr(stage.result, "serialized_engine", None),
            network=_once(lambda: _network_of(gm, info)),
            ignored_options=_once(lambda: ignored_options(gm, info)),
        )

    def _context(self) -> ConversionContext | None:
        if self._network is None:
            return None
        ctx, tensors = self._network
        ctx.cpu_weights_reference_holder[:] = tensors
        return ctx

    def update_code(self, gm: GraphModule) -> None:
        if any(getattr(hook, "uses_code", True) for hook in self.hooks):
            super().update_code(gm)

    def call(self, hook: Any, stage: RunningStage, info: Any) -> None:
        WATCHER.set(self.watcher)
        self._hook = hook
        if not self._is_before:
            super().call(hook, stage, info)
        elif hasattr(hook, "before_stage"):
            super().call(hook.before_stage, stage, info)

    def check_for_edits(self, hook: Any, stage: RunningStage, info: Any) -> None:
        if not getattr(self._hook, "read_only", False):
            super().check_for_edits(hook, stage, info)

    def call_title(self, hook: Any, info: Any) -> str:
        when = "before" if self._is_before else "after"
        return f"Graph hook {name_of(self._hook)}, called {when} {info.title},"


def _if_still_lent(lent: dict[str, Callable[[], object]], name: str) -> object:
    return lent[name]() if lent else None


def _once(compute: Callable[[], object]) -> Callable[[], object]:
    """Like `functools.cache`, which takes too long to set up at every stage."""
    found: list[object] = []

    def cached() -> object:
        if not found:
            found.append(compute())
        return found[0]

    return cached


def _as_stored(build: Callable[[], object]) -> Deferred:
    def convert() -> PartitionReport | None:
        report = build()
        return None if report is None else PartitionReport(**vars(report))

    return Deferred(_once(convert))


def _network_of(gm: GraphModule, info: GraphHookInfo) -> object:
    from ..network.hook import network_of

    return network_of(gm, info)
