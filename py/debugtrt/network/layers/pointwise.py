"""Layers that compute each element by itself."""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import UndefinedResult
from ..records import DTYPES, NetworkLayer
from .table import along, choose, means, require_broadcast

ACTIVATIONS: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "RELU": lambda x, a, b: x.relu(),
    "SIGMOID": lambda x, a, b: x.sigmoid(),
    "TANH": lambda x, a, b: x.tanh(),
    "LEAKY_RELU": lambda x, a, b: torch.where(x >= 0, x, a * x),
    "ELU": lambda x, a, b: torch.where(x >= 0, x, a * x.expm1()),
    "SELU": lambda x, a, b: b * torch.where(x > 0, x, a * x.expm1()),
    "SOFTSIGN": lambda x, a, b: x / (1 + x.abs()),
    "SOFTPLUS": lambda x, a, b: a * F.softplus(b * x),
    "CLIP": lambda x, a, b: x.clamp(max=b).clamp(min=a).to(x.dtype),
    "HARD_SIGMOID": lambda x, a, b: (a * x + b).clamp(0, 1),
    "SCALED_TANH": lambda x, a, b: a * (b * x).tanh(),
    "THRESHOLDED_RELU": lambda x, a, b: torch.where(x > a, x, 0),
    "GELU_ERF": lambda x, a, b: F.gelu(x),
    "GELU_TANH": lambda x, a, b: F.gelu(x, approximate="tanh"),
}

UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "RECIP": torch.reciprocal,
    "NOT": torch.logical_not,
}
# torch has the rest under TensorRT's own names. Both round halves to even.
for _names in (
    "EXP LOG SQRT ABS NEG CEIL FLOOR ROUND SIGN ERF ISINF ISNAN",
    "SIN COS TAN SINH COSH ASIN ACOS ATAN ASINH ACOSH ATANH",
):
    UNARY.update({name: getattr(torch, name.lower()) for name in _names.split()})


def _divide_integers(a: Tensor, b: Tensor, rounding: str) -> Tensor:
    a, b = torch.broadcast_tensors(a, b)
    if (b == 0).any():
        raise UndefinedResult("it divides an integer by zero.")
    if a.dtype.is_signed and ((a == torch.iinfo(a.dtype).min) & (b == -1)).any():
        raise UndefinedResult("it divides the lowest integer by -1, which overflows.")
    return torch.div(a, b, rounding_mode=rounding)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else _divide_integers(a, b, "trunc")


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    return (a / b).floor() if a.is_floating_point() else _divide_integers(a, b, "floor")


BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "SUB": torch.sub,
    "PROD": torch.mul,
    "DIV": _divide,
    "FLOOR_DIV": _floor_divide,
    "POW": torch.pow,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "AND": torch.logical_and,
    "OR": torch.logical_or,
    "XOR": torch.logical_xor,
    "EQUAL": torch.eq,
    "GREATER": torch.gt,
    "LESS": torch.lt,
}


@means("ACTIVATION", "IActivationLayer", arithmetic=True)
def activation(x: Tensor, *, type: str, alpha: float, beta: float) -> Tensor:
    return choose(type, ACTIVATIONS)(x, alpha, beta)


@means("PARAMETRIC_RELU", "IParametricReLULayer", arithmetic=True)
def parametric_relu(x: Tensor, slopes: Tensor) -> Tensor:
    require_broadcast(x.shape, slopes.shape)
    return torch.where(x >= 0, x, x * slopes)


@means("UNARY", "IUnaryLayer", arithmetic=True)
def unary(x: Tensor, *, op: str) -> Tensor:
    return choose(op, UNARY)(x)


@means("ELEMENTWISE", "IElementWiseLayer", arithmetic=True)
def elementwise(a: Tensor, b: Tensor, *, op: str) -> Tensor:
    require_broadcast(a.shape, b.shape)
    return choose(op, BINARY)(a, b)


@means("SELECT", "ISelectLayer")
def select(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    require_broadcast(condition.shape, then.shape, otherwise.shape)
    return torch.where(condition, then, otherwise)


@means("SCALE", "IScaleLayer", arithmetic=True)
def scale_and_shift(
    x: Tensor,
    *,
    mode: str,
    channel_axis: int,
    scale: Tensor | None,
    shift: Tensor | None,
    power: Tensor | None,
) -> Tensor:
    def shaped(weights: Tensor) -> Tensor:
        if mode == "ELEMENTWISE":
            return weights.reshape(x.shape[channel_axis:])
        return along(weights, channel_axis, x.dim())

    if scale is not None:
        x = x * shaped(scale)
    if shift is not None:
        x = x + shaped(shift)
    return x if power is None else x ** shaped(power)


@means("CAST", "ICastLayer")
def cast(x: Tensor, *, to_type: str) -> Tensor:
    return x.to(DTYPES[to_type])


@means("IDENTITY", "IIdentityLayer")
def identity(x: Tensor, *, layer: NetworkLayer) -> Tensor:
    """In a weakly typed network, this is also how a tensor is cast."""
    source, (output,) = layer.inputs[0], layer.outputs
    return x if source and source.dtype == output.dtype else x.to(output.dtype)


@means("ASSERTION", "IAssertionLayer")
def assertion(condition: Tensor, *, message: str) -> None:
    if not condition.all():
        raise UndefinedResult(f"its assertion fails: {message}")
