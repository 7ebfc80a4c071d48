"""Follow one compile: run the graph after each stage that changed it, and judge the run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.fx import GraphModule

from ..._hook_api import GraphHookInfo, Phase
from . import engines
from .comparison import Tolerance, coarsest, is_unpacked
from .execution import Call, execute, is_engine, kept
from .findings import Finding, finding, not_checked
from .fingerprint import fingerprint
from .judgement import Case, Result, judge, new_aliases
from .signature import Feed, Layout, NoInput, constants_of


class Follower:
    def __init__(self, gm: GraphModule, tolerance: Tolerance) -> None:
        self._top = gm
        self._tolerance = tolerance
        self._feed = Feed()
        self._layout = Layout(0)
        # What runs in place of a submodule: the graph of an engine, or a lowered branch.
        self._parts: dict[str, GraphModule] = {}
        self._fingerprints: dict[str, Any] = {}
        self._branches: list[str] = []  # `info.changed` does not look inside these
        self._reference: Result | None = None
        self._previous: Result | None = None
        self._unchecked: list[str] = []  # since `_previous`
        self._shared_at_first: list[str | None] = []  # counted from the last output
        self._aliases: dict[int, Finding] = {}
        self._waiting: list[tuple[Any, GraphHookInfo]] = []  # engines not yet loaded
        self._engines: set[str] = set()
        self.graphs_passed = self.engines_passed = 0

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.phase is Phase.CONVERSION and _is_build(info) and not info.graph_path:
            self._parts[""] = engines.snapshot(gm)  # the whole graph becomes one engine
            self._engines.add("")

    def after_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        path = info.graph_path
        if info.phase is Phase.SUBMODULE:
            if info.runs_in == "tensorrt":
                self._parts[path] = engines.snapshot(gm)
                self._engines.add(path)
        elif info.phase is Phase.CONVERSION and _is_build(info):
            if info.engine is not None and not engines.why_engines_cannot_run(
                info.settings
            ):
                self._waiting.append((info.engine, info))
            if not info.settings.lazy_engine_init:
                yield from self._check_engines()
        elif info.phase is Phase.COMPILED:
            yield from self._check_engines()
            yield from self._conclude(info)
        elif "" not in self._parts:
            yield from self._check_graph(gm, info)
            if info.phase is Phase.PARTITION:
                yield from self._lasting_aliases()
        elif info.changed:
            yield not_checked(info, "the graph is an engine by now.")

    def _check_graph(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        path = info.graph_path
        if not path:
            self._top = gm
            self._feed.follow(gm, info)
            writes = len(self._previous.updates) if self._previous else 0
            self._layout = self._layout.after(gm, info, writes)
        elif info.changed:
            self._parts[path] = engines.snapshot(gm) if is_engine(path) else gm
        altered = self._altered_constants(info)
        branches, self._branches = self._branches, _branches_of(self._top)
        changed = info.changed or altered or branches != self._branches
        if not changed and info.phase is not Phase.INPUT:
            return

        try:
            trace = execute(self._top, self._feed.values(self._top), self._parts)
        except NoInput as error:
            self._unchecked.append(info.name)
            yield not_checked(info, f"{error}.")
            return
        current = Result(trace, self._layout)
        if self._reference is None or self._previous is None:
            yield from self._begin(current, info)
            return
        if path and trace.error is None and path not in trace.calls:
            yield not_checked(info, f"the example inputs do not reach {path}.")
            return

        reference, previous = self._reference, self._previous
        if info.name == "module" and trace.error is None:
            reference, previous = (_unlifted(r, current) for r in (reference, previous))
        autocast = info.name == "rule_based_autocast" and info.settings.enable_autocast
        tolerance = self._tolerance_for(current if autocast else reference, info)
        tolerance = replace(tolerance, recast=tolerance.recast or autocast)
        unchecked = tuple(self._unchecked)
        case = Case(info, reference, previous, current, tolerance, unchecked, altered)
        verdicts = list(judge(case))
        if trace.error is None:
            self._aliases.update(new_aliases(case))
            # What is reported once must not be put down to every later stage too.
            moved = verdicts or autocast
            self._reference = current.without_steps() if moved else reference
            self._previous, self._unchecked = current, []
            self.graphs_passed += all(v["kind"] == "warning" for v in verdicts)
        else:
            if self._unchecked:
                verdicts = [not_checked(info, trace.error)]
            self._unchecked.append(info.name)
        yield from verdicts

    def _begin(self, first: Result, info: GraphHookInfo) -> Iterator[Finding]:
        if first.trace.error is not None:
            yield not_checked(info, first.trace.error)
            return
        self._reference, self._previous = first.without_steps(), first
        self._shared_at_first, self._unchecked = first.aliases[::-1], []
        if info.phase is not Phase.INPUT:
            reason = "no graph before it ran. Later stages are compared with this one."
            yield not_checked(info, reason)

    def _tolerance_for(self, result: Result, info: GraphHookInfo) -> Tolerance:
        dtypes = result.trace.dtypes
        truncated = info.settings.truncate_double and bool(
            dtypes & {torch.float64, torch.complex128}
        )
        precision = coarsest([*dtypes, torch.float32] if truncated else dtypes)
        return replace(self._tolerance, precision=precision, recast=truncated)

    def _altered_constants(self, info: GraphHookInfo) -> tuple[str, ...]:
        if info.phase in (Phase.CONVERSION, Phase.FINALIZE):  # weights are being let go
            return ()
        tensors = {**constants_of(self._top), **self._feed.weights}
        before = self._fingerprints
        now = self._fingerprints = {
            name: fingerprint(tensor)
            for name, tensor in tensors.items()
            if isinstance(tensor, torch.Tensor)
        }
        return tuple(name for name in now if before.get(name, now[name]) != now[name])

    def _lasting_aliases(self) -> Iterator[Finding]:
        """Asked only once lowering is over: some passes leave the repair to a later one."""
        aliases, self._aliases = self._aliases, {}
        if self._previous is None or self._unchecked or "" in self._parts:
            return
        now = self._previous.aliases
        at_first = dict(enumerate(self._shared_at_first))
        for index, found in aliases.items():
            if (
                index < len(now)
                and now[index]
                and not at_first.get(len(now) - 1 - index)
            ):
                yield found

    def _check_engines(self) -> Iterator[Finding]:
        while self._waiting:
            engine, info = self._waiting.pop(0)
            path, previous = info.graph_path, self._previous
            self._engines.discard(path)
            if previous is None or self._unchecked:
                yield not_checked(
                    info, "the graph did not run, so its inputs are not known."
                )
                continue
            trace = previous.trace
            if path:
                call = trace.calls[path]
            else:
                inputs = kept(tuple(self._feed.values(self._top)))
                call = Call(inputs, tuple(trace.outputs), bool(trace.draws))
            tolerance = self._tolerance_for(previous, info)
            found = engines.check_engine(
                engine, self._parts[path], call, info, tolerance
            )
            self.engines_passed += found is None
            yield from filter(None, [found])

    def _conclude(self, info: GraphHookInfo) -> Iterator[Finding]:
        yield from self._lasting_aliases()
        if self._reference and self._previous and not self._unchecked:
            pairs = zip(self._reference.outputs, self._previous.outputs, strict=False)
            for index, pair in enumerate(pairs):
                if is_unpacked(*pair):
                    message = (
                        f"Output {index} was complex, and is now pairs of real numbers."
                    )
                    yield finding("warning", info, message)
        if self._engines:
            why = engines.why_engines_cannot_run(info.settings) or "none was loaded"
            message = f"{len(self._engines)} engine(s) were not run: {why}."
            yield finding("not_checked", info, message, engines=sorted(self._engines))
        if self._feed.made_up:
            names = ", ".join(self._feed.made_up)
            yield finding(
                "warning", info, f"Verify had no example of {names}, and made one up."
            )


def _is_build(info: GraphHookInfo) -> bool:
    """The other stages of a conversion are named after functions that edit the graph."""
    return is_engine(info.name) or info.name == "interpret_module_to_result"


def _branches_of(gm: GraphModule) -> list[str]:
    parts = ((path.rpartition(".")[2], part) for path, part in gm.named_modules())
    return [
        str(part.graph)
        for name, part in parts
        if name and isinstance(part, GraphModule) and not name.startswith("_run_on_")
    ]


def _unlifted(result: Result, unlifted: Result) -> Result:
    """A program that came in functional form had its updates among the leading outputs."""
    extra = max(0, len(result.layout.own) - len(unlifted.layout.own))
    return replace(
        result, layout=replace(result.layout, leading=result.layout.leading + extra)
    )
