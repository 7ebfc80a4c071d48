"""Compute a network's tensors on demand.

Loops and conditionals decide at run time which layers run, and how often, so the order
of the layers is not enough. Each layer is a generator that yields the tensors it needs
and is sent their values. `Evaluation._demand` keeps those on a list, not on Python's
stack, so a network may be of any depth.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .errors import CannotEvaluate, UndefinedResult
from .layers import apply_layer, check_stated
from .layers.indexing import take
from .records import NetworkLayer, NetworkTensor
from .wiring import Wiring

Observer = Callable[[NetworkLayer, NetworkTensor, Tensor], None]
Steps = Generator[NetworkTensor, Tensor, None]
MOST_ITERATIONS = 1_000_000  # of a loop with no trip count, which may never end


@contextmanager
def plain_torch() -> Iterator[None]:
    """Real CPU tensors, whatever fake mode, autocast or default device the caller has."""
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield


class Evaluation:
    """The values of one network's tensors, each either given or computed from others.

    `observer` is called with each layer, output and value as that is computed, and must
    not change the value. If `only_for` is given, no other tensor may be asked for, and in
    return each value is let go after its last use. If `unrounded`, what a float16 or
    bfloat16 layer computes stays in float32 until a cast, as it may in a fused kernel.
    """

    def __init__(
        self,
        wiring: Wiring,
        observer: Observer | None = None,
        only_for: Sequence[NetworkTensor] | None = None,
        unrounded: bool = False,
    ) -> None:
        self._unrounded = unrounded
        # The memory of the weights and of the given values, which is not ours to hand out.
        self._borrowed: WeakSet[torch.UntypedStorage] = WeakSet()
        self._wiring = wiring
        self._observer = observer
        self._values: dict[NetworkTensor, Tensor] = {}
        self._to_run = wiring.upstream(only_for or ())
        self._uses = Counter(only_for or ())
        for layer in self._to_run:
            self._uses.update(wiring.sources[layer])

    def give(self, tensor: NetworkTensor, value: Any) -> None:
        """Set or replace a value. What was computed from the old one stays as it is.

        The value is cast to the tensor's dtype, and a single number to its rank.
        """
        with plain_torch():
            given = torch.as_tensor(value, dtype=tensor.dtype, device="cpu").detach()
            if given.numel() == 1 and not tensor.admits(given.shape):
                given = given.reshape([1] * len(tensor.shape or ()))
        if not tensor.admits(given.shape):
            raise ValueError(
                f"{tensor.name} has shape {tensor.shape}, so it can't take a value of "
                f"shape {tuple(torch.as_tensor(value).shape)}."
            )
        self._borrowed.add(given.untyped_storage())
        self._values[tensor] = given

    def value(self, tensor: NetworkTensor) -> Tensor:
        """The tensor's value, never on the memory of a weight or of a given value.

        The evaluation still holds it, so forget the tensor before changing the value.
        """
        with plain_torch():
            value = self._demand(tensor)
            if value.untyped_storage() in self._borrowed:
                return value.clone(memory_format=torch.contiguous_format)
            return value.contiguous()

    def check_assertions(self, layers: Iterable[NetworkLayer]) -> None:
        """Run the assertions among `layers`.

        They have no output, so nothing else would run them.
        """
        with plain_torch():
            for layer in layers:
                if layer.type == "ASSERTION" and layer not in self._wiring.in_loop:
                    apply_layer(layer, [self._demand(t) for t in layer.inputs if t])

    def forget(self, tensors: Iterable[NetworkTensor]) -> None:
        """Let values go. One that is needed again is computed again."""
        for tensor in tensors:
            self._values.pop(tensor, None)

    def __contains__(self, tensor: NetworkTensor) -> bool:
        return tensor in self._values

    def _demand(self, wanted: NetworkTensor) -> Tensor:
        stack: list[tuple[NetworkTensor, Steps]] = []
        started: set[NetworkTensor] = set()
        needed = wanted
        while True:
            value: Any = self._values.get(needed)
            if value is None:
                if needed in started:
                    layer = self._wiring.producer[needed]
                    raise UndefinedResult("it depends on its own output.", layer)
                started.add(needed)
                stack.append((needed, self._steps(needed)))
            elif not stack:
                return self._values[wanted]
            try:
                needed = stack[-1][1].send(value)
            except StopIteration:
                needed, _ = stack.pop()
                started.remove(needed)

    def _steps(self, tensor: NetworkTensor) -> Steps:
        layer = self._wiring.producer.get(tensor)
        if layer is None:
            raise ValueError(f"Input {tensor.name} has no value. Give it one first.")
        if layer.type in ("RECURRENCE", "ITERATOR"):
            raise CannotEvaluate("it has a value only while its loop runs.", layer)
        if layer.type == "LOOP_OUTPUT":
            yield from self._loop(layer)
            return
        if layer.type == "CONDITIONAL_OUTPUT":
            (condition,) = self._wiring.parts(layer, "CONDITION")
            taken = 0 if (yield _input(condition, 0)) else 1
            self._store(layer, [(yield _input(layer, taken))])
        elif layer.type == "CONDITIONAL_INPUT":
            self._store(layer, [(yield _input(layer, 0))])
        else:
            values: dict[NetworkTensor | None, Tensor] = {}
            for source in self._wiring.sources[layer]:
                values[source] = yield source
            if layer.type == "CONSTANT" and layer.options.get("weights") is not None:
                self._borrowed.add(layer.options["weights"].untyped_storage())
            inputs = list(map(values.get, layer.inputs))
            self._store(layer, apply_layer(layer, inputs, self._unrounded))
        if layer not in self._wiring.in_loop:
            self._finished([layer])

    def _loop(self, layer: NetworkLayer) -> Steps:
        """Run the loop that `layer` is an output of, and store all its outputs."""
        parts, body = self._wiring.parts, self._wiring.body[layer.construct]
        limits = {e.options["kind"]: _input(e, 0) for e in parts(layer, "TRIP_LIMIT")}
        if not limits:
            raise UndefinedResult("its loop has no trip limit.", layer)
        count = int((yield limits["COUNT"])) if "COUNT" in limits else None
        carried = {}
        for recurrence in parts(layer, "RECURRENCE"):
            carried[recurrence] = yield _input(recurrence, 0)
        outputs = parts(layer, "LOOP_OUTPUT")
        rows: dict[NetworkLayer, list[Tensor]] = {
            output: [] for output in outputs if output.options["kind"] != "LAST_VALUE"
        }
        changing = [tensor for each in body for tensor in each.outputs]

        for trip in itertools.count():
            self.forget(changing)
            for recurrence, value in carried.items():
                self._store(recurrence, [value])
            if count is not None and trip >= count:
                break
            if "WHILE" in limits and not (yield limits["WHILE"]):
                break
            if count is None and trip == MOST_ITERATIONS:
                raise CannotEvaluate(f"its loop still runs after {trip} trips.", layer)
            for iterator in parts(layer, "ITERATOR"):
                whole, axis = (yield _input(iterator, 0)), iterator.options["axis"]
                last = (whole.shape[axis] if count is None else count) - 1
                position = last - trip if iterator.options["reverse"] else trip
                self._store(iterator, [take(whole, axis, torch.tensor(position))])
            for output, collected in rows.items():
                collected.append((yield _input(output, 0)))
            for recurrence in carried:
                carried[recurrence] = yield _input(recurrence, 1)

        for output in outputs:
            if output in rows:
                length = int((yield _input(output, 1)))
                result = _stacked(output, rows[output], length)
            else:
                result = yield _input(output, 0)
            self._store(output, [result])
        self.forget(changing)
        if layer not in self._wiring.in_loop:
            self._finished([*body, *outputs])

    def _store(self, layer: NetworkLayer, values: Sequence[Tensor]) -> None:
        for tensor, value in zip(layer.outputs, values, strict=True):
            check_stated(layer, tensor, value, self._unrounded)
            # A layer may run for one output when another has been given.
            self._values.setdefault(tensor, value)
            if self._observer is not None:
                self._observer(layer, tensor, value)

    def _finished(self, layers: Iterable[NetworkLayer]) -> None:
        """These layers will not run again, so let go of what only they still needed."""
        for layer in self._to_run.intersection(layers):
            self._to_run.remove(layer)
            for tensor in self._wiring.sources[layer]:
                self._uses[tensor] -= 1
                if not self._uses[tensor]:
                    self._values.pop(tensor, None)


def _input(layer: NetworkLayer, position: int) -> NetworkTensor:
    tensor = layer.inputs[position] if position < len(layer.inputs) else None
    if tensor is None:
        raise UndefinedResult(f"its input {position} was never set.", layer)
    return tensor


def _stacked(layer: NetworkLayer, rows: list[Tensor], length: int) -> Tensor:
    """A loop's values side by side, padded with zeros up to the declared length."""
    if length < len(rows):
        reason = f"its loop ran {len(rows)} times, but it has room for {length}."
        raise UndefinedResult(reason, layer)
    row = _input(layer, 0)
    shape = rows[0].shape if rows else row.shape
    if shape is None or -1 in shape:
        raise CannotEvaluate("its loop never ran, so its shape is not known.", layer)
    if any(each.shape != shape for each in rows):
        raise UndefinedResult("its shape changes between iterations.", layer)
    whole = torch.zeros((length, *shape), dtype=rows[-1].dtype if rows else row.dtype)
    if rows:
        reverse = layer.options["kind"] == "REVERSE"
        whole[: len(rows)] = torch.stack(rows[::-1] if reverse else rows)
    return whole.movedim(0, layer.options["axis"])
