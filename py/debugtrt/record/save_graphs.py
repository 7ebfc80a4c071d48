"""`SaveGraphs`: each stage's graph as a text file, and on request as DOT."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..format.nodes import call_text, node_line
from ..format.python_values import without_python_values
from ..format.tensor_text import without_values
from ..graphs.hook_api import (
    GraphHookInfo,
    NodeMatcher,
    Phase,
    TrackedNode,
    arguments,
    brief,
    describe,
    origin,
    value_of,
    without_tensor_literals,
)
from .arguments import public_arguments, takes_plain_values
from .journal import writable_folder
from .safety import warn_of_failure

_COLOURS = {"erased": "#f8b4b4", "created": "#b7e4c7", "edited": "#ffe8a3"}


class SaveGraphs:
    """A graph hook that writes `compile_000/007_constant_fold.txt` and so on.

    Args:
        directory: Gets one new folder for each compile.
        unchanged: Also save stages that changed nothing. The input graph, the submodules
            and a failed stage are saved in any case.
        phases: Save only stages of these phases.
        names: Save only stages with these names.
        dot: Also write `.before.dot` and `.after.dot` for each stage that changed.
    """

    read_only = True
    uses_code = False

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        unchanged: bool = False,
        phases: str | Iterable[str] | None = None,
        names: str | Iterable[str] | None = None,
        dot: bool = False,
    ) -> None:
        self._phases, self._names = _as_set(phases), _as_set(names)
        valid = [phase.value for phase in Phase]
        for phase in sorted((self._phases or set()).difference(valid)):
            raise ValueError(
                f"No phase named {phase!r}. Choose from: {', '.join(valid)}."
            )
        self.directory = writable_folder(directory)
        self._unchanged, self._dot = unchanged, dot
        self._folders: dict[int, Path] = {}
        self._matchers: dict[int, NodeMatcher] = {}
        self._hides_values: dict[int, bool] = {}
        self._warned = False

    def __deepcopy__(self, memo: dict[int, Any]) -> SaveGraphs:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Drop the state of each compile, since compile ids start again in another process."""
        return {
            **vars(self),
            "_folders": {},
            "_matchers": {},
            "_hides_values": {},
            "_warned": False,
        }

    def before_stage(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        with self._never_failing():
            self._note_graph(gm, info)

    def __call__(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        with self._never_failing():
            self._save(gm, info)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a full disk, or a bug of ours
            if not self._warned:
                self._warned = True
                warn_of_failure("Saving graphs", self.directory, error)

    def _note_graph(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        if self._dot and self._passes_filters(info):
            self._matchers[info.compile_id] = NodeMatcher()
            self._matchers[info.compile_id].update(gm)

    def _save(self, gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        matcher = self._matchers.pop(info.compile_id, None)
        if info.compile_id not in self._hides_values:
            self._hides_values[info.compile_id] = takes_plain_values(gm)
        news = (
            info.changed or info.error or info.phase in (Phase.INPUT, Phase.SUBMODULE)
        )
        if not (self._passes_filters(info) and (news or self._unchanged)):
            return
        name = re.sub(r"[^\w-]", "_", info.name, flags=re.ASCII)[:100]
        folder, stem = self._folder(info.compile_id), f"{info.index:03}_{name}"
        files = {"txt": _as_text(gm, info, self._hides_values[info.compile_id])}
        if matcher is not None and info.changed:
            files.update(_before_and_after(matcher, gm))
        for suffix, text in files.items():
            file = folder / f"{stem}.{suffix}"
            try:
                file.write_text(text, "utf-8", "backslashreplace")
            except OSError:
                file.unlink(missing_ok=True)  # half a graph would look like a whole one
                raise

    def _passes_filters(self, info: GraphHookInfo) -> bool:
        return (self._phases is None or info.phase.value in self._phases) and (
            self._names is None or info.name in self._names
        )

    def _folder(self, compile_id: int) -> Path:
        numbers = itertools.count()
        while compile_id not in self._folders:
            folder = self.directory / f"compile_{next(numbers):03}"
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            self._folders[compile_id] = folder
        return self._folders[compile_id]


def _as_set(given: str | Iterable[str] | None) -> set[str] | None:
    if given is None:
        return None
    return set(map(str, [given] if isinstance(given, str) else given))


def _as_text(gm: torch.fx.GraphModule, info: GraphHookInfo, hides_values: bool) -> str:
    lines = [f"# stage {info.index}: {info.phase} {info.name!r}"]
    if info.error is not None:
        lines.append(
            f"# failed with {type(info.error).__name__}; the graph as it stood"
        )
    lines.append("graph():")
    for node in gm.graph.nodes:
        value = value_of(node)
        facts = [None if value is None else brief(value)]
        if node.op.startswith("call_"):
            facts += [origin.module_path(node), str(origin.source_of(node) or "")]
        call = without_tensor_literals(node, str(node.format_node()))
        if facts[0] and (hides_values or node.op in ("placeholder", "output")):
            facts[0] = without_python_values(facts[0])
        if hides_values and node.op.startswith("call_"):
            # FX prints a string without its quotes, so its text can't be cleared of values.
            names = [f"%{used.name}" for used in arguments(node)[1]]
            call = call_text(
                call.partition("(args = ")[0], public_arguments(node), names
            )
        elif node.op == "output":
            call = f"return {without_python_values(describe(node.args[0]))}"
        # A pass may have put a real tensor or array among the arguments.
        call = without_values(call, lists=False)
        lines.append(node_line(f"    {call}", *facts))
    return "\n".join(lines) + "\n"


def _before_and_after(matcher: NodeMatcher, gm: torch.fx.GraphModule) -> dict[str, str]:
    """By suffix, DOT for the graph that `matcher` last saw and for `gm`."""
    before = matcher.graphs[""]
    changes = matcher.update(gm)
    marks = {
        node.id: mark
        for mark, nodes in (
            ("erased", changes.removed),
            ("created", changes.added),
            ("edited", changes.edited),
        )
        for node in nodes
    }
    after = matcher.graphs[""]
    return {"before.dot": _as_dot(before, marks), "after.dot": _as_dot(after, marks)}


def _as_dot(nodes: Sequence[TrackedNode], marks: Mapping[int, str]) -> str:
    numbers = {node.id: number for number, node in enumerate(nodes)}
    lines = ["digraph {", '  node [shape=box, style=filled, fillcolor="white"];']
    for number, node in enumerate(nodes):
        text, mark = node.text, marks.get(node.id)
        parts = [f"{text.name} ({mark})" if mark else text.name, text.target]
        parts += [] if text.value is None else [without_python_values(text.value)]
        colour = f', fillcolor="{_COLOURS[mark]}"' if mark else ""
        lines.append(f'  n{number} [label="{_dot_label(parts)}"{colour}];')
        sources = dict.fromkeys(
            numbers[used] for used in text.inputs if used in numbers
        )
        lines += [f"  n{source} -> n{number};" for source in sources]
    return "\n".join([*lines, "}", ""])


def _dot_label(lines: Collection[str]) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": " ", "\r": " ", "&": "&amp;"}
    return "\\n".join(line.translate(str.maketrans(escapes)) for line in lines)
