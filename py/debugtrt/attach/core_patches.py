"""Add to the fork's modules what only debugtrt needs.

The fork has no extension point for this. So, as elsewhere in this folder, functions are
wrapped where their callers look them up, and `detach()` puts them back.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from torch.fx import GraphModule, Node

from ..core import (
    builds,
    compile_run,
    compiles,
    decisions,
    dryrun_report,
    failure,
    hooks,
    origin,
    partition_notes,
)
from ..core.debug_log import StageLog
from ..core.hook_calls import name_of
from ..core.hook_info import GraphHook
from ..core.partition_summary import UnsplitGraph
from ..core.scope import Scope, new_scope
from ..graphs.hook_api import replayed_views
from ..graphs.hook_api.deferred import specs_of
from ..graphs.hook_api.input_names import DYNAMO_GRAPH, input_names, renamed
from ..graphs.hook_api.input_specs import INPUT_BOUNDS, input_specs
from ..graphs.hook_api.matching import NodeMatcher
from ..graphs.hook_api.origin import module_path, note_dynamo_frame
from ..patch.live import decorate, set_attribute
from .backend_errors import let_through_dynamo
from .requests import is_skipped, process_hooks
from .state import staying_attached
from .tool_run import ToolRun

PATCHED = (
    "the run of a compile, for more fields of `info` and for before_stage",
    "the choice of a compile's hooks and the running of a pass, for hooks() and skip_passes()",
    "a node's module, after a graph break and for a view that is traced again",
    "the partition report's words for a validator's refusal, its input names and its ranges",
    "the torch.compile backend, so that a GraphHookError keeps its class",
)
Function = Callable[..., Any]


def extend_core(undo: ExitStack) -> None:
    from torch_tensorrt.dynamo import _compiler
    from torch_tensorrt.dynamo.backend import backends

    def wrap(module: object, name: str, wrapper: Function) -> None:
        usual = getattr(module, name)
        set_attribute(module, name, functools.partial(wrapper, usual), undo)

    set_attribute(compiles, "CompileRun", ToolRun, undo)
    set_attribute(decisions, "Decisions", _ExplainedDecisions, undo)
    set_attribute(partition_notes, "UnsplitGraph", _GraphAsTheUserKnowsIt, undo)
    wrap(compiles, "hooks_for", _hooks_for)
    wrap(compiles, "new_scope", _entry_scope)
    wrap(compiles, "start", _start)
    wrap(compiles, "enter_submodule", _enter_submodule)
    wrap(hooks, "run_pass", _run_pass)
    wrap(builds, "converting", _converting)
    wrap(dryrun_report, "request_report", _request_report)
    set_attribute(origin, "module_path", module_path, undo)
    set_attribute(failure, "traced_from", replayed_views.traced_from, undo)
    decorate(backends.aot_torch_tensorrt_aten_backend, _in_backend, undo)
    if hasattr(_compiler, "_build_user_symbol_bounds"):  # since 2.14
        wrap(_compiler, "_build_user_symbol_bounds", _noting_bounds)


class _CountingStageLog(StageLog):
    """`debug=True`, with the counts that `debugtrt stages` gives for a recording."""

    read_only = True
    uses_code = False

    def __init__(self) -> None:
        self._matcher = NodeMatcher()

    def changes(self, gm: GraphModule, info: Any) -> str:
        found = self._matcher.update(gm, info.graph_path)
        added, removed, edited = map(len, (found.added, found.removed, found.edited))
        return f"{added} added, {removed} removed, {edited} edited"

    def remark(self, info: Any) -> str:
        return ", skipped" if info.skipped else super().remark(info)


class _ExplainedDecisions(decisions.Decisions):
    def describe_refusal(self, node: Node, validator: Any) -> str:
        from ..graphs.validators import explain_rejection

        with suppress(Exception):  # a report never fails a compile
            if words := explain_rejection(validator, node, self.settings):
                return words
        return super().describe_refusal(node, validator)


class _GraphAsTheUserKnowsIt(UnsplitGraph):
    """Inputs have the user's names, and dynamic sizes have the ranges that engines get."""

    def __init__(self, gm: GraphModule, settings: Any) -> None:
        super().__init__(gm, settings)
        self._names = input_names(gm)
        self._given_bounds = INPUT_BOUNDS.get()
        self._ranges: dict[str, tuple[int, int] | None] = {}

    def bounds(self, size: Any) -> tuple[int, int] | None:
        if str(size).isdecimal():
            return super().bounds(size)
        if str(size) not in self._ranges:
            self._ranges[str(size)] = None
            with suppress(Exception):  # such as a size that depends on data
                shape = input_specs({"size": size}, self._given_bounds)[0].shape
                self._ranges[str(size)] = shape["min_shape"][0], shape["max_shape"][0]
        return self._ranges[str(size)]

    def show(self, values: list[tuple[str, Any]]) -> list[str]:
        return super().show(renamed(values, self._names))


def _hooks_for(usual: Function, settings: object) -> list[GraphHook]:
    found = [hook for hook in usual(settings) if not isinstance(hook, StageLog)]
    if getattr(settings, "debug", False):
        found.append(_CountingStageLog())
    once = {id(hook): hook for hook in (*found, *process_hooks())}
    return sorted(once.values(), key=lambda hook: getattr(hook, "runs_last", False))


@contextmanager
def _entry_scope(usual: Function) -> Iterator[Scope]:
    with staying_attached(), usual() as scope:
        yield scope


def _start(usual: Function, graph: object, *args: Any, **kwargs: Any) -> None:
    views = replayed_views.views_to_replay(getattr(graph, "graph", None))
    replayed_views.VIEWS.set(views)
    usual(graph, *args, **kwargs)


def _in_backend(backend: Function) -> Function:
    def called(gm: GraphModule, *args: Any, **kwargs: Any) -> Any:
        with new_scope() as scope:
            scope.exits.push(let_through_dynamo)
            note_dynamo_frame()
            DYNAMO_GRAPH.set(gm)
            return backend(gm, *args, **kwargs)

    return called


def _noting_bounds(usual: Function, *args: Any, **kwargs: Any) -> Any:
    INPUT_BOUNDS.set(bounds := usual(*args, **kwargs))
    return bounds


def _enter_submodule(usual: Function, name: str, submodule: GraphModule) -> None:
    usual(name, submodule)
    if run := compile_run.idle_run():
        run.place.facts["inputs"] = specs_of(submodule)


def _run_pass(usual: Function, manager: object, function: Function, *args: Any) -> Any:
    def skipped(gm: GraphModule, settings: object) -> GraphModule:
        return gm

    skipped.__name__ = name_of(function)
    return usual(manager, skipped if is_skipped(skipped.__name__) else function, *args)


@contextmanager
def _converting(usual: Function, ctx: Any) -> Iterator[None]:
    with usual(ctx):
        yield
    if isinstance(run := compile_run.current_run(), ToolRun):
        run.hold_network(ctx)


def _request_report(usual: Function, notes: Any) -> None:
    usual(notes)
    if isinstance(run := compile_run.current_run(), ToolRun):
        run.partition_notes = notes
        notes.request()
