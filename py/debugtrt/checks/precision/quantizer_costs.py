"""Run a graph with and without its quantizers, and find what each quantizer costs.

The "float model" is the same graph without its quantize ops. Both run in float32 on the CPU.
Switching each quantizer off in turn would take one run per quantizer. Instead, the float run notes
the error that each quantizer would add to its input, and two backward passes weigh all those errors
at once. The first pass follows the outputs' real error, and finds errors that add up in one
direction, such as clipping. The second uses random signs, and finds the other errors, such as
rounding noise.

Switching each quantizer off in turn would take a run for each. Here the float run notes the
error that each quantizer would make of its input, and two backward passes weigh all those
errors at once. The first goes along the outputs' real error, and finds what adds up in one
direction, as clipping does. The second goes along random signs, and finds what does not, such
as rounding noise.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_map_only

from ...graphs.analysis import is_custom, only_reads, tensors_in
from ...graphs.execution import execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import origin, value_of
from ...graphs.operations import call_op, reference_mode
from ...graphs.quantizers import format_of, is_quantizer, range_position
from ...graphs.stored import CannotRun

# A value beyond this is taken to be a mask, and is left out of the error.
_ENDLESS = 1e30
# An output with fewer elements is measured against its size, since it has no useful spread.
_FEW = 8
# In a larger tensor, clipped and zeroed elements are counted in a sample of about this size.
_SAMPLE = 1 << 16


@dataclass
class Quantizer:
    """One ModelOpt quantizer module, over all its uses. Sums are over the float run's values."""

    name: str  # its module or, if that is not known, its node
    node: Node  # the first node that uses it
    amax: float = 0.0  # the greatest, if it has one for each channel
    peak: float = 0.0
    signal: float = 0.0  # the sum of squares
    noise: float = 0.0
    sampled: int = 0
    clipped: int = 0
    flushed: int = 0  # how many nonzero values are rounded to zero
    cost: float | None = None  # the square of the error that it gives the outputs

    @property
    def format(self) -> str:
        return str(format_of(self.node))

    @property
    def decibels(self) -> float:
        if not self.noise:
            return math.inf
        return 10 * math.log10(self.signal / self.noise) if self.signal else -math.inf

    def note(self, x: Tensor, amax: Tensor, rounded: Tensor, error: Tensor) -> None:
        if not x.numel():
            return
        least, most = x.aminmax()
        self.amax = max(self.amax, float(amax.max()))
        self.peak = max(self.peak, -float(least), float(most))
        self.signal += _dot(x, x)
        self.noise += _dot(error, error)
        # An odd stride does not keep landing in the same channels.
        stride = x.numel() // _SAMPLE | 1
        at = torch.arange(0, x.numel(), stride)
        limit = amax.reshape(()) if amax.numel() == 1 else amax.expand_as(x).take(at)
        values = x.take(at)
        self.sampled += len(at)
        self.clipped += int((values.abs() > limit).sum())
        self.flushed += int(((rounded.take(at) == 0) & (values != 0)).sum())

    def add(self, other: Quantizer) -> None:
        self.amax, self.peak = max(self.amax, other.amax), max(self.peak, other.peak)
        for key in ("signal", "noise", "sampled", "clipped", "flushed"):
            setattr(self, key, getattr(self, key) + getattr(other, key))
        if other.cost is not None:
            self.cost = (self.cost or 0.0) + other.cost


def name_of(node: Node) -> str:
    return origin.module_path(node) or node.name


def ranked(quantizers: Collection[Quantizer]) -> list[Quantizer]:
    """The costliest first. Those whose cost is not known follow, by their own noise."""
    return sorted(
        quantizers, key=lambda q: (q.cost is None, -(q.cost or 0), q.decibels)
    )


@dataclass
class _Use:
    """One call of a quantizer in the float run."""

    quantizer: Quantizer
    error: Tensor
    weigh: Callable[[Tensor], float] | None = None  # takes the gradient times the error


class _Tap(torch.autograd.Function):
    """Passes a value on unchanged, and weighs its gradient without storing the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, anchor: Tensor, use: _Use) -> Tensor:
        ctx.use = use
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        use = ctx.use
        cost = use.weigh(gradient * use.error)
        if math.isfinite(cost):
            use.quantizer.cost = (use.quantizer.cost or 0.0) + cost
        return gradient if ctx.needs_input_grad[0] else None, torch.zeros(()), None


@dataclass
class QuantizedRun:
    """A graph and one set of inputs. Call `measure` first. Its methods raise CannotRun."""

    graph: FrozenGraph
    inputs: Sequence[Any]
    quantizers: dict[str, Quantizer] = field(default_factory=dict)
    error: float = 0.0  # of the worst output, as a share of that output's spread
    _float_outputs: list[Tensor] = field(default_factory=list)

    def measure(self) -> None:
        uses: list[_Use] = []
        with reference_mode():
            anchor = torch.zeros((), requires_grad=True)

            def tapped(node: Node, args: Any, kwargs: Any) -> Any:
                if is_quantizer(node):
                    uses.append(self._use(node, args, kwargs))
                    with torch.enable_grad():
                        return _Tap.apply(args[0], anchor, uses[-1])
                # A custom op may have no derivative, so gradients stop there. Quantizers before
                # such an op get no cost through it.
                can_follow = only_reads(node) and not is_custom(node)
                with torch.set_grad_enabled(can_follow):
                    return call_op(node, args, kwargs)

            exact = self._outputs(tapped)
            self._float_outputs = [output.detach() for output in exact]
            errors = self._errors(self._outputs(call_op))
            self.error = _worst(errors)
            _weigh(uses, exact, errors, anchor)

    def error_with(
        self, off: Collection[str] = (), ranges: Mapping[str, Tensor] | None = None
    ) -> float:
        """The model's error when the quantizers in `off` are disabled and `ranges` are set."""

        def changed(node: Node, args: Any, kwargs: Any) -> Any:
            if is_quantizer(node) and name_of(node) in off:
                return args[0]
            if is_quantizer(node) and ranges and name_of(node) in ranges:
                args = list(args)
                args[range_position(node)] = ranges[name_of(node)]
            return call_op(node, args, kwargs)

        return _worst(self._errors(self._outputs(changed)))

    def arguments_of(self, names: Collection[str]) -> dict[str, list[Any]]:
        """Each named quantizer's float arguments, from its use with the largest input."""
        found: dict[str, list[Any]] = {}

        def keeping(node: Node, args: Any, kwargs: Any) -> Any:
            if not is_quantizer(node):
                return call_op(node, args, kwargs)
            name = name_of(node)
            if name in names and args[0].numel():
                earlier = found.get(name)
                if not earlier or args[0].abs().max() > earlier[0].abs().max():
                    found[name] = list(args)
            return args[0]

        self._outputs(keeping)
        return found

    def _use(self, node: Node, args: Any, kwargs: Any) -> _Use:
        name = name_of(node)
        quantizer = self.quantizers.setdefault(name, Quantizer(name, node))
        x, *rest = tree_map_only(Tensor, Tensor.detach, list(args))
        rounded = call_op(node, [x, *rest], kwargs)
        error = rounded - x
        quantizer.note(x, args[range_position(node)].detach(), rounded, error)
        return _Use(quantizer, error)

    def _outputs(self, call: Callable[[Node, Any, Any], Any]) -> list[Tensor]:
        run = execute(self.graph, self.inputs, cpu=True, wide=torch.float32, call=call)
        if run.error is not None:
            raise CannotRun(run.error)
        return [t for t in tensors_in(run.outputs) if t.is_floating_point()]

    def _errors(self, outputs: Sequence[Tensor]) -> list[tuple[Tensor, float]]:
        """For each output, its error and the spread of its float values."""
        errors = []
        for got, want in zip(outputs, self._float_outputs, strict=True):
            if got.shape != want.shape:
                raise CannotRun("the shape of an output depends on the rounding")
            counted = want.abs() < _ENDLESS
            values = want[counted]
            spread = values - values.mean() if len(values) >= _FEW else values
            size = float(spread.norm()) or float(values.norm())
            errors.append((torch.where(counted, got - want, 0), size))
        return errors


def with_float_outputs(graph: FrozenGraph) -> FrozenGraph:
    """If the graph returns only labels, make it return the float scores behind them.

    Labels are a poor measure, because noise may tip any near tie between them.
    """
    outputs = tree_leaves(graph.graph.output_node().args)
    nodes = dict.fromkeys(node for node in outputs if isinstance(node, Node))

    def is_float(node: Node) -> bool:
        value = value_of(node)
        return isinstance(value, Tensor) and value.is_floating_point()

    if any(map(is_float, nodes)):
        return graph
    for node in reversed(graph.graph.nodes):
        if node in nodes and not is_float(node):
            nodes.update(dict.fromkeys(node.all_input_nodes))
    return graph.returning([node for node in nodes if is_float(node)])


def _worst(errors: Sequence[tuple[Tensor, float]]) -> float:
    shares = (float(error.norm()) / size for error, size in errors if size)
    return max((math.inf if math.isnan(s) else s for s in shares), default=0.0)


def _weigh(
    uses: Sequence[_Use],
    outputs: Sequence[Tensor],
    errors: Sequence[tuple[Tensor, float]],
    anchor: Tensor,
) -> None:
    pairs = zip(outputs, errors, strict=True)
    reached = [(y, e, size) for y, (e, size) in pairs if y.requires_grad and size]
    if not reached:
        return
    total = math.hypot(*(float(e.norm()) / size for _, e, size in reached))
    passes: list[tuple[Callable[[Tensor], float], list[Tensor]]] = []
    if 0 < total < math.inf:
        along = [e / (size * size * total) for _, e, size in reached]
        passes.append((lambda product: max(float(product.sum()), 0) ** 2, along))
    signs = [torch.randn_like(y).sign_() / size for y, _, size in reached]
    passes.append((lambda product: _dot(product, product), signs))
    for weigh, directions in passes:
        for use in uses:
            use.weigh = weigh
        try:
            ends = [y for y, _, _ in reached]
            torch.autograd.grad(ends, anchor, directions, retain_graph=True)
        except (RuntimeError, NotImplementedError):  # an op that has no derivative
            return


def _dot(first: Tensor, second: Tensor) -> float:
    return float(first.reshape(-1) @ second.reshape(-1))
