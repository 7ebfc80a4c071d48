"""Call one node's op in PyTorch, as the reference for what it should give."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, cast

import numpy as np
import torch
from torch.fx import Node
from torch.overrides import _pop_mode, _push_mode
from torch.utils._pytree import tree_map

from .analysis import tensors_in
from .cpu_kernels import CPU_KERNELS
from .quantizers import REFERENCES, is_quantizer

aten = torch.ops.aten
_UNINITIALISED = (aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided)
# Options that lowering adds for the converter, and that PyTorch does not take.
_CONVERTER_OPTIONS = ("use_fp32_acc",)


def call_op(node: Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The value of a `call_function` or `call_method` node for these arguments."""
    target: Any = node.target
    if node.op == "call_method":
        return getattr(args[0], target)(*args[1:], **kwargs)
    if target in (aten.view.default, aten._unsafe_view.default):
        # TensorRT has no strides, so lowering may leave a view that PyTorch would refuse.
        target = aten.reshape.default
    elif is_quantizer(node):
        target = REFERENCES[str(target)]
    elif target in CPU_KERNELS and all(t.is_cpu for t in tensors_in(args)):
        target = CPU_KERNELS[target]
    value = target(
        *args, **{k: kwargs[k] for k in kwargs if k not in _CONVERTER_OPTIONS}
    )
    if getattr(target, "overloadpacket", None) in _UNINITIALISED:
        value.zero_()
    return value


def is_uninitialised(node: Node) -> bool:
    """Whether the node's result is uninitialised memory, so that any values are right."""
    return getattr(node.target, "overloadpacket", None) in _UNINITIALISED


def widened(arguments: Any, dtype: torch.dtype = torch.float64) -> Any:
    """Widen every float tensor and float dtype to at least `dtype`, for a near-exact run."""

    def widen(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            return value.to(torch.promote_types(dtype, _at_least_half(value.dtype)))
        is_float = isinstance(value, torch.dtype) and value.is_floating_point
        return torch.promote_types(dtype, _at_least_half(value)) if is_float else value

    return tree_map(widen, arguments)


def _at_least_half(dtype: torch.dtype) -> torch.dtype:
    """Replace an 8-bit float type with float16, since torch can't promote those types."""
    return dtype if dtype.itemsize > 1 else torch.float16


def on_cpu(arguments: Any) -> Any:
    """Move every tensor to the CPU, and replace every device with the CPU."""

    def move(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.cpu()
        return torch.device("cpu") if isinstance(value, torch.device) else value

    return tree_map(move, arguments)


def generators() -> list[torch.Generator]:
    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus]


def python_random_state() -> tuple[Any, ...]:
    """The state of `random` and of NumPy's generator, which a custom op may draw from."""
    _, keys, position, *_ = np.random.get_state(legacy=True)
    return random.getstate(), bytes(cast(Any, keys)), position


@contextmanager
def own_random_state() -> Iterator[None]:
    """A fixed seed inside the block, and the user's random state again after it."""
    with ExitStack() as undo:
        for generator in generators():
            undo.callback(generator.set_state, generator.get_state())
            generator.manual_seed(0)
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(0)
        np.random.seed(0)
        yield


@contextmanager
def without_default_device() -> Iterator[None]:
    """Suspend every `__torch_function__` mode, since `torch.set_default_device` is one."""
    modes = [_pop_mode() for _ in range(torch._C._len_torch_function_stack())]
    try:
        yield
    finally:
        for mode in reversed(modes):
            _push_mode(mode)


@contextmanager
def full_float32() -> Iterator[None]:
    """Switch off TF32, which cuDNN uses by default, and its like on the CPU.

    With TF32, two correct ways to compute a convolution differ in the third digit.
    """
    backends: Any = torch.backends
    cudnn, cpu = backends.cudnn, backends.mkldnn
    switches = (
        backends.cuda.matmul,
        cudnn.conv,
        cudnn.rnn,
        cpu.matmul,
        cpu.conv,
        cpu.rnn,
    )
    with ExitStack() as undo:
        for switch in switches:
            if switch.fp32_precision not in ("ieee", "none"):
                undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


@contextmanager
def reference_mode(under_autocast: bool = False) -> Iterator[None]:
    """The state in which ops give the same values each time, and leave no trace."""
    with (
        without_default_device(),
        own_random_state(),
        full_float32(),
        nullcontext() if under_autocast else torch._C._DisableAutocast(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield
