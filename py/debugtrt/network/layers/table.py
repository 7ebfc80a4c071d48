"""The table from a layer's type to its function, and how such a function is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..errors import CannotEvaluate, LayerError, UndefinedResult
from ..records import NetworkLayer, NetworkTensor

Function = TypeVar("Function", bound=Callable[..., Any])
Choice = TypeVar("Choice")
Sizes = Sequence[int]
HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)
class LayerMeaning:
    function: Callable[..., Any]
    cls: str
    options: tuple[str, ...]
    option_inputs: Mapping[str, int]
    arithmetic: bool
    bundle: Any


LAYERS: dict[str, LayerMeaning] = {}


def means(
    kind: str,
    cls: str,
    *,
    arithmetic: bool = False,
    bundle: Any = None,
    **option_inputs: int,
) -> Callable[[Function], Function]:
    """Enter a function as the meaning of the layers of one `trt.LayerType`.

    The function's positional parameters get the layer's inputs. Its keyword-only parameters get the
    attributes of the same names in TensorRT's class `cls`, and a parameter `layer` gets the record
    itself. If there are many attributes, they can go into a NamedTuple, `bundle`, which the
    parameter `how` gets. `option_inputs` has the position of each input that, if set, replaces an
    attribute. An `arithmetic` layer computes float16 and bfloat16 in float32, and rounds once.
    """

    def enter(function: Function) -> Function:
        options = tuple(inspect.getfullargspec(function).kwonlyargs)
        options += bundle._fields if bundle else ()
        LAYERS[kind] = LayerMeaning(
            function, cls, options, option_inputs, arithmetic, bundle
        )
        return function

    return enter


def why_opaque(layer: NetworkLayer) -> str | None:
    """Why the layer can't be evaluated for any input, if that is so."""
    if layer.type.startswith("PLUGIN"):
        return "a plugin's code runs only on a GPU."
    if layer.type == "DIST_COLLECTIVE":
        return "a collective needs the other ranks."
    known = layer.type in (*LAYERS, "ATTENTION_INPUT") or layer.construct is not None
    return layer.unreadable if known else "debugtrt does not know this type of layer."


def apply_layer(
    layer: NetworkLayer, inputs: Sequence[Tensor | None], unrounded: bool = False
) -> list[Tensor]:
    """The layer's outputs. If `unrounded`, a half-precision output may be left in float32."""
    if layer.type not in LAYERS or layer.unreadable:
        raise CannotEvaluate(str(why_opaque(layer)), layer)
    if layer.rejected:
        raise UndefinedResult(f"TensorRT rejects it: {layer.rejected}", layer)
    if any(map(_released, layer.options.values())):
        raise CannotEvaluate("the compile has released its weights' memory.", layer)
    try:
        return _call(LAYERS[layer.type], layer, list(inputs), unrounded)
    except LayerError as error:
        error.layer = layer
        raise
    # An unexpected error is debugtrt's fault, and says nothing about the network.
    except Exception as error:
        reason = f"debugtrt failed to compute it ({type(error).__name__}: {error})"
        raise CannotEvaluate(reason, layer) from error


def _call(
    meaning: LayerMeaning, layer: NetworkLayer, inputs: list[Any], unrounded: bool
) -> list[Tensor]:
    options = dict(layer.options)
    if "layer" in meaning.options:
        options["layer"] = layer
    narrow = None
    if meaning.arithmetic and not unrounded and inputs[0].dtype in HALVES:
        narrow = inputs[0].dtype
    # If one input was left unrounded in float32, widen the other inputs to match.
    if meaning.arithmetic or any(map(is_unrounded, layer.inputs, inputs)):
        inputs = [_widened(value) for value in inputs]
        options = {name: _widened(value) for name, value in options.items()}
    for name, position in sorted(meaning.option_inputs.items(), key=lambda x: -x[1]):
        if position < len(inputs) and (value := inputs.pop(position)) is not None:
            options[name] = value
    while inputs and inputs[-1] is None:
        inputs.pop()
    if meaning.bundle:
        names = [name for name in meaning.bundle._fields if name in options]
        options["how"] = meaning.bundle(**{name: options.pop(name) for name in names})
    result = meaning.function(*inputs, **options)
    results = [result] if isinstance(result, Tensor) else list(result or ())
    if narrow is None:
        return results
    return [r.to(narrow) if r.dtype == torch.float32 else r for r in results]


def is_unrounded(tensor: NetworkTensor | None, value: Any) -> bool:
    return bool(tensor and tensor.dtype in HALVES and value.dtype == torch.float32)


def _released(option: Any) -> bool:
    """From 2.15, a compile may shrink the storage of a built engine's weights to nothing."""
    return isinstance(option, Tensor) and not option.untyped_storage().nbytes()


def _widened(value: Any) -> Any:
    half = isinstance(value, Tensor) and value.dtype in HALVES
    return value.float() if half else value


def check_stated(
    layer: NetworkLayer, tensor: NetworkTensor, value: Tensor, unrounded: bool
) -> None:
    """Check a computed value against the dtype and static sizes that TensorRT states."""
    right_type = value.dtype == tensor.dtype or (
        unrounded and is_unrounded(tensor, value)
    )
    if not right_type or not tensor.admits(value.shape):
        raise CannotEvaluate(
            f"debugtrt computed {value.dtype} {tuple(value.shape)} where TensorRT states "
            f"{tensor.dtype} {tensor.shape}. That is a fault in debugtrt, and not in the "
            "converter; please report it.",
            layer,
        )


def choose(mode: str, choices: Mapping[str, Choice]) -> Choice:
    if mode not in choices:
        raise CannotEvaluate(f"debugtrt does not know its mode {mode}.")
    return choices[mode]


def integers(option: Tensor | Sizes) -> list[int]:
    """A list of sizes, whether it came as an attribute or as an input."""
    return option.flatten().tolist() if isinstance(option, Tensor) else list(option)


def axes_in(mask: int) -> list[int]:
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis."""
    shape = [1] * rank
    shape[axis] = vector.numel()
    return vector.reshape(shape)


def require_broadcast(*shapes: Sizes) -> None:
    for sizes in zip(*(reversed(shape) for shape in shapes), strict=False):
        if len(set(sizes) - {1}) > 1:
            listed = " and ".join(str(tuple(shape)) for shape in shapes)
            raise UndefinedResult(f"shapes {listed} don't broadcast.")
