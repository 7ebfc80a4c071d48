"""Give upstream the graph that a GPU would get, for a model that is on the CPU.

A few ops turn into others while they are traced, and choose by their tensors' device.
Each replacement here acts only on CPU tensors, and only while Torch-TensorRT is the caller,
so other compilers in the process, and eager runs, are as they were.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._ops import OpOverload

from ..format.announce import announce
from ..graphs.cpu_kernels import CPU_KERNELS
from .attention import attention_on_a_gpu
from .mode import Mode
from .placement import is_upstream

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# A library's kernels last only as long as it does.
_LIBRARIES: list[torch.library.Library] = []


def install(mode: Mode) -> None:
    def attention(stock: Any, *args: Any, **kwargs: Any) -> Any:
        return attention_on_a_gpu(mode.capability, *args, **kwargs)

    _trace_as(aten.scaled_dot_product_attention.default, attention)
    _trace_as(aten.lstm_cell.default, _lstm_cell)
    _trace_as(aten.gru_cell.default, _gru_cell)
    _trace_as(aten.softmax.int, _softmax)
    _trace_as(aten.log_softmax.int, _softmax)
    for name, replacement in _HELPERS.items():
        helper = getattr(decompositions, name)
        setattr(decompositions, name, _under_upstream(replacement, helper))

    # The GPU's ops must run here too: in a fallback, or in constant folding.
    library = torch.library.Library("aten", "IMPL")
    _LIBRARIES.append(library)
    for op, kernel in CPU_KERNELS.items():
        if not torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CPU"):
            library.impl(op, kernel, "CPU")


def _trace_as(op: OpOverload, replacement: Callable[..., Any]) -> None:
    """Replace `op` in `py_kernels`, which tracers prefer to the C++ kernel. Eager calls don't."""
    stock = op.py_kernels.get(_COMPOSITE) or functools.partial(op._op_dk, _COMPOSITE)
    op.py_kernels[_COMPOSITE] = _under_upstream(replacement, stock)
    op._dispatch_cache.clear()


def _under_upstream(
    replacement: Callable[..., Any], stock: Callable[..., Any]
) -> Callable[..., Any]:
    def by_caller(*args: Any, **kwargs: Any) -> Any:
        frame: Any = None if args[0].is_cuda else sys._getframe(1)
        while frame and not is_upstream(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        return replacement(stock, *args, **kwargs) if frame else stock(*args, **kwargs)

    return by_caller


def _lstm_cell(
    stock: Any, x: Tensor, state: list[Tensor], w_ih: Tensor, w_hh: Tensor, *biases: Any
) -> Any:
    gates = x @ w_ih.t(), state[0] @ w_hh.t()
    return aten._thnn_fused_lstm_cell(*gates, state[1], *biases)[:2]


def _gru_cell(stock: Any, *args: Any) -> Any:
    _flag(
        "A GPU traces GRUCell as aten._thnn_fused_gru_cell, which may be left to "
        "PyTorch. Here it is traced as plain ops."
    )
    return stock(*args)


def _softmax(stock: Any, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    if x.dtype is torch.float16 and dtype is torch.float32:
        _flag(
            "A GPU traces a softmax from float16 to float32 as one op, with "
            "half_to_float=True. Here it is traced as a cast and a softmax."
        )
    return stock(x, dim, dtype)


def _cubic_coefficients(stock: Any, *args: Any) -> Any:
    _flag(
        "A GPU traces bicubic interpolation as other elementwise ops than here, so the "
        "counts of nodes and layers will differ."
    )
    return stock(*args)


@functools.cache
def _flag(difference: str) -> None:
    announce(f"debugtrt: {difference}")


# Functions of torch's decompositions that ask for the device.
_HELPERS: dict[str, Callable[..., Any]] = {
    # On the CPU it would pick a oneDNN op, which has no converter.
    "select_one_layer_lstm_function": lambda *_: decompositions.one_layer_lstm,
    "_upsample_get_cubic_coefficients": _cubic_coefficients,
}
