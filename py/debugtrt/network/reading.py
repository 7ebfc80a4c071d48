"""Copy an `INetworkDefinition` into records, without changing it or logging anything."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import MappingProxyType
from typing import Any

import numpy as np

from .errors import CannotEvaluate
from .layers import LAYERS
from .records import DTYPES, NetworkLayer, NetworkNode, NetworkTensor
from .weights import WeightOwners

# The layer types that `Evaluation` handles itself. Each has its class, the attribute that names
# its loop or conditional, and its options.
BOUNDARIES: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "TRIP_LIMIT": ("ITripLimitLayer", "loop", ("kind",)),
    "RECURRENCE": ("IRecurrenceLayer", "loop", ()),
    "ITERATOR": ("IIteratorLayer", "loop", ("axis", "reverse")),
    "LOOP_OUTPUT": ("ILoopOutputLayer", "loop", ("kind", "axis")),
    "CONDITION": ("IConditionLayer", "conditional", ()),
    "CONDITIONAL_INPUT": ("IIfConditionalInputLayer", "conditional", ()),
    "CONDITIONAL_OUTPUT": ("IIfConditionalOutputLayer", "conditional", ()),
}
_one_reader = threading.RLock()  # all networks share a logger


@contextmanager
def diverted_log(logger: Any) -> Iterator[list[str]]:
    """Collect the errors that TensorRT logs on this thread, and keep them out of the log."""
    errors: list[str] = []
    thread = threading.get_ident()

    def log(severity: Any, message: str) -> None:
        if threading.get_ident() != thread:
            usual(severity, message)
        elif severity.name.endswith("ERROR"):
            errors.append(message)

    if not hasattr(logger, "__dict__"):  # TensorRT's own, which prints from C++
        level, logger.min_severity = logger.min_severity, logger.INTERNAL_ERROR
        try:
            yield errors
        finally:
            logger.min_severity = level
        return
    with _one_reader:
        usual, had_own = logger.log, "log" in vars(logger)
        logger.log = log
        try:
            yield errors
        finally:
            if had_own:
                logger.log = usual
            else:
                del logger.log


class DefinitionReader:
    def __init__(self, ctx: Any, errors: list[str]) -> None:
        self._net = ctx.net
        self._trt = sys.modules[type(ctx.net).__module__]
        self._weights = WeightOwners(ctx)
        self._errors = errors
        # These can be keyed by object, since the bindings return the same Python object for a C++
        # object as long as a reference to it is held.
        self._tensors: dict[Any, NetworkTensor] = {}
        self._constructs: dict[Any, int] = {}
        self._objections: dict[NetworkTensor, str] = {}

    def tensor(self, found: Any) -> NetworkTensor:
        if found not in self._tensors:
            self._errors.clear()
            shape, kind = None, "FLOAT"
            # From TensorRT-RTX 1.6, asking about a rejected layer's output raises.
            with suppress(RuntimeError):
                shape = self._plain(found.shape)
            with suppress(RuntimeError):
                kind = found.dtype.name
            record = NetworkTensor(found.name, DTYPES[kind], shape, kind)
            self._tensors[found] = record
            if shape is None:
                self._objections[record] = next(iter(self._errors), "no shape.")
        return self._tensors[found]

    def layer(self, index: int) -> NetworkLayer:
        found = self._net.get_layer(index)
        # Activation and pooling layers use `type` for something of their own.
        kind = self._trt.ILayer.type.fget(found).name
        inputs = [found.get_input(i) for i in range(found.num_inputs)]
        outputs = [found.get_output(i) for i in range(found.num_outputs)]
        options: dict[str, Any] = {}
        construct = unreadable = None
        try:
            if kind in BOUNDARIES:
                cls, owner, names = BOUNDARIES[kind]
                with self._as(found, cls):
                    options = self._options(found, names)
                    construct = self._constructs.setdefault(
                        getattr(found, owner), len(self._constructs)
                    )
            elif kind == "ATTENTION_INPUT":
                # It only links to the output layer, which stands for the whole attention.
                outputs = []
            elif kind == "ATTENTION_OUTPUT":
                with self._as(found, "IAttentionOutputLayer"):
                    inputs, options = self._attention(found.attention)
            elif kind in LAYERS:
                with self._as(found, LAYERS[kind].cls):
                    options = self._options(found, _static_options(kind, inputs))
        except CannotEvaluate as error:
            unreadable = error.reason
        records = tuple(map(self.tensor, outputs))
        return NetworkLayer(
            index,
            found.name,
            kind,
            found.metadata or "",
            tuple(None if each is None else self.tensor(each) for each in inputs),
            records,
            MappingProxyType(options),
            construct,
            unreadable,
            next(filter(None, map(self._objections.get, records)), None),
        )

    def node(self, converted: Any, layers: Sequence[NetworkLayer]) -> NetworkNode:
        own = tuple(layers[index] for index in converted.layers)
        return NetworkNode(self._result(converted.result), own, converted.converter)

    def _result(self, value: Any) -> Any:
        if isinstance(value, self._trt.ITensor):
            return self.tensor(value)
        if isinstance(value, list):
            return [self._result(each) for each in value]
        if isinstance(value, tuple):
            return tuple(self._result(each) for each in value)
        return self._plain(value) if isinstance(value, self._trt.Dims) else value

    @contextmanager
    def _as(self, layer: Any, cls: str) -> Iterator[None]:
        """Give `layer` its real class for the block, since a bare `ILayer` hides the attributes."""
        bare, layer.__class__ = type(layer), getattr(self._trt, cls)
        try:
            yield
        finally:
            layer.__class__ = bare

    def _attention(self, attention: Any) -> tuple[list[Any], dict[str, Any]]:
        inputs = [attention.get_input(i) for i in range(3)]
        inputs += [attention.mask, attention.normalization_quantize_scale]
        inputs += [
            getattr(attention, f"{x}_lengths", None) for x in ("query", "key_value")
        ]
        names = ["norm_op", "query_form", "key_value_form"]
        names.append(
            "causal_kind" if hasattr(type(attention), "causal_kind") else "causal"
        )
        if attention.normalization_quantize_scale is not None:
            names.append("normalization_quantize_to_type")
        return inputs, self._options(attention, names)

    def _options(self, owner: Any, names: Sequence[str]) -> dict[str, Any]:
        """Read the attributes in `names`, skipping any that this release of TensorRT lacks."""
        options = {}
        for name in (name for name in names if hasattr(type(owner), name)):
            try:
                options[name] = self._plain(getattr(owner, name))
            except RuntimeError:  # TensorRT-RTX 1.6 and later raise if it is not set
                options[name] = None
        return options

    def _plain(self, value: Any) -> Any:
        if isinstance(value, self._trt.Dims):
            rank = value.__len__()  # -1 if unset or invalid, which `len` would refuse
            return None if rank < 0 else tuple(value[i] for i in range(rank))
        if isinstance(value, self._trt.Permutation):
            return tuple(value[i] for i in range(self._trt.Dims.MAX_DIMS))
        if isinstance(value, (np.ndarray, self._trt.Weights)):
            return self._weights.tensor(value)
        if isinstance(value, list):
            return tuple(value)
        return value.name if hasattr(value, "__members__") else value


def _static_options(kind: str, inputs: Sequence[Any]) -> list[str]:
    """The attributes that no input replaces. TensorRT logs an error if asked for the others."""
    meaning = LAYERS[kind]
    replaced = {
        name
        for name, position in meaning.option_inputs.items()
        if position < len(inputs) and inputs[position] is not None
    }
    if kind == "RESIZE" and replaced:
        replaced.add("scales")
    return [name for name in meaning.options if name not in replaced]
