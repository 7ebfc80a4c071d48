"""The input sizes at which to check a network whose sizes are dynamic."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import sympy
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from ...graphs.analysis import tensors_in
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import value_of
from ...graphs.wishes import least_sizes_asked_for

# Maps sympy symbols to sizes. Symbols are only substituted, since `int()` on one adds a guard.
Sizes = Mapping[Any, int]
_PROFILE = {"smallest": "min_shape", "optimal": "opt_shape", "largest": "max_shape"}
_CAPPED = "largest affordable"


@dataclass(frozen=True)
class Probe:
    """A set of inputs for the whole model."""

    label: str  # "example", keys of _PROFILE, or _CAPPED
    sizes: tuple[tuple[Any, int], ...] | None = (
        None  # None: the example inputs themselves
    )

    @property
    def is_capped(self) -> bool:
        return _CAPPED in self.label

    def inputs(self, graph: FrozenGraph, examples: Sequence[Any]) -> list[Any]:
        if self.sizes is None:
            return list(examples)
        pairs = zip(graph.placeholders, examples, strict=True)
        return [_resized(value_of(n), value, dict(self.sizes)) for n, value in pairs]

    def shapes(
        self, graph: FrozenGraph, examples: Sequence[Any]
    ) -> dict[str, list[int]]:
        """The shapes of the model's dynamic inputs, by name."""
        sizes = example_sizes(graph, examples) | dict(self.sizes or ())
        return {
            node.name: _shape(traced, example, sizes)
            for node, example in zip(graph.placeholders, examples, strict=True)
            if isinstance(traced := value_of(node), torch.Tensor) and _symbols(node)
        }


class SizeRanges:
    """What the engines' optimization profiles say of each symbolic size."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        # Lower bounds that the user can expect, since tracing assumes that a dynamic size is 2 or
        # more.
        self._declared = {0, 1, 2}
        self._known: dict[str, dict[Any, int]] = {label: {} for label in _PROFILE}

    def note(self, engine: FrozenGraph, specs: Sequence[Any]) -> None:
        """`specs` are the engine's `Input`s, one for each of its placeholders."""
        for node, spec in zip(engine.placeholders, specs, strict=False):
            profile = getattr(spec, "shape", None)
            for label, key in _PROFILE.items() if isinstance(profile, dict) else ():
                for size, value in zip(
                    _expressions(node), spec.shape[key], strict=False
                ):
                    if getattr(size, "is_symbol", False):
                        self._known[label][size] = int(value)

    def probes(
        self, engine: FrozenGraph, model: FrozenGraph, examples: Sequence[Any]
    ) -> Iterator[Probe]:
        """Yield the example, labelled with any profile size that it equals, then the rest."""
        example = example_sizes(model, examples)
        # If a pass made a number an input, its value suits only the example's sizes.
        is_tied = any(
            _is_unbacked(size) for n in model.placeholders for size in _symbolic(n)
        )
        if is_tied or not example or not any(map(_symbols, engine.placeholders)):
            yield Probe("example")
            return
        wanted = {label: self._sizes(label, model, example) for label in _PROFILE}
        fitting = self._within_budget(model, example, wanted["largest"])
        if fitting != wanted["largest"]:
            del wanted["largest"]
            wanted[_CAPPED] = fitting
        by_sizes: dict[tuple[tuple[Any, int], ...], list[str]] = {
            (*example.items(),): []
        }
        for label, sizes in wanted.items():
            by_sizes.setdefault((*sizes.items(),), []).append(label)
        for place, (key, labels) in enumerate(by_sizes.items()):
            yield Probe(" and ".join(labels) or "example", key if place else None)

    def narrowed(self, model: FrozenGraph, examples: Sequence[Any]) -> Iterator[Probe]:
        """A size just below each range that export cut short without saying so.

        For `x[:20]` with `Dim.DYNAMIC(min=2)`, export assumes at least 20 rows, and forgets
        the 2. The user has not been told, so they may well pass 19.
        """
        if torch._guards.CompileContext.try_get() is not None:
            return  # torch.compile checks its assumptions, and compiles again
        example = example_sizes(model, examples)
        sizes = (size for node in model.placeholders for size in _symbolic(node))
        for symbol, env in {
            s.node.expr: cast(Any, s.node.shape_env) for s in sizes
        }.items():
            least = str(env.bound_sympy(symbol).lower)
            if (
                symbol in example
                and least.isdigit()
                and int(least) not in self._declared | least_sizes_asked_for(env)
            ):
                below = {**example, symbol: int(least) - 1}
                if any(guard.expr.subs(below) == sympy.false for guard in env.guards):
                    yield Probe("narrowed", (*below.items(),))

    def note_declared(self, inputs: Sequence[Any]) -> None:
        """Note the least sizes in any `Input` specs among the user's own `inputs`."""
        for spec in tree_leaves(inputs):
            if isinstance(profile := getattr(spec, "shape", None), dict):
                self._declared.update(profile["min_shape"])

    def _sizes(self, label: str, model: FrozenGraph, example: Sizes) -> dict[Any, int]:
        """The sizes for `label`.

        A size that no engine takes directly uses its range from tracing.
        """
        sizes = dict(example)
        for size in (s for node in model.placeholders for s in _symbolic(node)):
            if size.node.expr in sizes and label != "optimal":
                span = cast(Any, size.node.shape_env).bound_sympy(size.node.expr)
                end = str(span.lower if label == "smallest" else span.upper)
                sizes[size.node.expr] = (
                    int(end) if end.isdigit() else example[size.node.expr]
                )
        return {s: self._known[label].get(s, value) for s, value in sizes.items()}

    def _within_budget(
        self, model: FrozenGraph, example: Sizes, largest: Sizes
    ) -> dict[Any, int]:
        """The sizes nearest to `largest` at which no tensor that grows is over the budget."""
        forms = {
            (tensor.element_size(), *_expressions_of(tensor))
            for node in model.nodes()
            for tensor in tensors_in(value_of(node))
            if any(isinstance(size, torch.SymInt) for size in tensor.shape)
        }

        def capped(most: int) -> dict[Any, int]:
            return {s: min(largest[s], max(example[s], most)) for s in example}

        def too_large(most: int) -> bool:
            sizes = capped(most)
            counts = ([_evaluated(part, sizes) or 1 for part in form] for form in forms)
            return max(map(math.prod, counts), default=0) > self._budget

        candidates = range(max(largest.values()) + 1)
        return capped(bisect.bisect_left(candidates, True, key=too_large) - 1)


def _symbolic(node: Node) -> list[torch.SymInt]:
    traced = value_of(node)
    sizes = traced.shape if isinstance(traced, torch.Tensor) else [traced]
    return [size for size in sizes if isinstance(size, torch.SymInt)]


def _is_unbacked(size: torch.SymInt) -> bool:
    return size.node.hint is None


def _symbols(node: Node) -> set[Any]:
    return {
        symbol for size in _symbolic(node) for symbol in size.node.expr.free_symbols
    }


def _expressions_of(traced: Any) -> list[Any]:
    """A tensor's sizes, or a symbolic integer itself, as numbers and sympy expressions."""
    sizes = traced.shape if isinstance(traced, torch.Tensor) else [traced]
    return [s.node.expr if isinstance(s, torch.SymInt) else s for s in sizes]


def _expressions(node: Node) -> list[Any]:
    return _expressions_of(value_of(node))


def _evaluated(expression: Any, sizes: Sizes) -> int | None:
    """None if it depends on data, or on a symbol that `sizes` lacks."""
    if isinstance(expression, int):
        return expression
    value = expression.subs(sizes)
    return int(value) if value.is_number else None


def example_sizes(graph: FrozenGraph, examples: Sequence[Any]) -> dict[Any, int]:
    sizes: dict[Any, int] = {}
    for node, example in zip(graph.placeholders, examples, strict=True):
        if not _symbols(node):
            continue
        actual = example.shape if isinstance(example, torch.Tensor) else [example]
        # For a size such as 2*s0, tracing saw what s0 was.
        for size in itertools.filterfalse(_is_unbacked, _symbolic(node)):
            for symbol in size.node.expr.free_symbols - sizes.keys():
                sizes[symbol] = int(
                    cast(Any, size.node.shape_env).backed_var_to_val[symbol]
                )
        for expression, value in zip(_expressions(node), actual, strict=False):
            if getattr(expression, "is_symbol", False):
                sizes[expression] = int(value)
    return sizes


def _shape(traced: torch.Tensor, example: torch.Tensor, sizes: Sizes) -> list[int]:
    wanted = (_evaluated(expression, sizes) for expression in _expressions_of(traced))
    pairs = zip(wanted, example.shape, strict=False)
    return [had if size is None else size for size, had in pairs]


def _resized(traced: Any, example: Any, sizes: Sizes) -> Any:
    """The example cut short or repeated, so that its values stay valid as indices."""
    if isinstance(traced, torch.SymInt):
        size = _evaluated(traced.node.expr, sizes)
        return example if size is None else size
    if not isinstance(traced, torch.Tensor):
        return example
    for dim, size in enumerate(_shape(traced, example, sizes)):
        if size != example.shape[dim]:
            positions = torch.arange(size, device="cpu") % max(example.shape[dim], 1)
            example = example.detach().cpu().index_select(dim, positions)
    return example
