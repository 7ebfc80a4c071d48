"""`cuda` tensors in host memory.

A `cuda` tensor here is an ordinary allocation whose device label says `cuda:0`. PyTorch
dispatches on that label, so each op's CUDA kernel is replaced by one that calls the CPU's::

    _Kernel.__call__
    ├── _down()     a CPU tensor on the same memory, for each `cuda` argument
    ├── _compute()  the CPU's kernel, or a reference where the op has none
    └── _up()       the `cuda` label, for each result

Everything above the kernels is PyTorch's own: views, autograd, autocast and tracing.
"""

from __future__ import annotations

import ctypes
import functools
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload

from ..graphs.cpu_kernels import CPU_KERNELS
from .attention import attention_on_a_gpu
from .mode import NoGpuError

aten = torch.ops.aten
CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
# As on a GPU, random ops on `cuda` tensors leave the CPU's generator alone.
GENERATOR = torch.Generator()

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))
_HALVES = (torch.float16, torch.bfloat16)
_NOT_FOR_KERNELS = DispatchKeySet(DispatchKey.AutocastCPU).add(DispatchKey.Python)

# These change or compare only sizes and strides, so their CUDA kernels need no device.
_NO_DATA = {"set_", "as_strided_", "is_set_to", "is_pinned", "_use_miopen_ctc_loss"}
# These have one kernel for all devices, which would ask the driver or be slow.
_ALSO = ("copy_", "_to_copy", "convolution", "clone")
# A GPU accumulates these in float32. Most CPUs do too, but a hundred times more slowly.
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward"}
# The arguments that may be CPU tensors beside `cuda` ones, as 0-dimensional tensors may.
_MAY_BE_ON_CPU = {"indices", "scalars", "input_lengths", "target_lengths", "lengths"}


def _relabelled(tensor: Tensor, device_type: int) -> Tensor:
    """The same elements on the same memory, which the new tensor keeps alive."""
    capsule = torch._C._to_dlpack(tensor)
    # A DLTensor starts with the data's address, and then the type of its device.
    address = _capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    ctypes.c_int32.from_address(address).value = device_type
    twin: Tensor = torch._C._from_dlpack(capsule)
    if tensor.is_conj() or tensor.is_neg():  # DLPack has no such flags
        torch._C._set_conj(twin, tensor.is_conj())
        torch._C._set_neg(twin, tensor.is_neg())
    return twin


def as_cuda(tensor: Tensor) -> Tensor:
    return _relabelled(tensor, _DLPACK_CUDA)


def as_cpu(tensor: Tensor) -> Tensor:
    return _relabelled(tensor, _DLPACK_CPU)


class _Kernel:
    """The CUDA kernel of one op. It runs for every op of an eager model, so it is lean."""

    def __init__(self, op: OpOverload) -> None:
        self._op = op
        arguments = op._schema.arguments
        self._names = [argument.name for argument in arguments]
        self._written = {a.name for a in arguments if a.alias_info is not None}
        # The dispatcher passes a number that stands for a tensor as a plain number, so note the
        # arguments that must be turned back into tensors.
        takes_numbers = torch._C._should_allow_numbers_as_tensors(op._opname)
        tensors = (n for n, a in enumerate(arguments) if str(a.type) == "Tensor")
        self._only_tensors = [] if takes_numbers else list(tensors)
        self._is_random = any(a.name == "generator" for a in arguments)
        self._is_product = op._opname in _PRODUCTS and not self._written
        self._is_copy = op._opname in ("copy_", "_to_copy", "_foreach_copy_")
        self._on_cpu = CPU_KERNELS.get(op) or _cpu_kernel(op)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # By the id of each CPU twin that the op may write to: the twin and its original.
        twins: dict[int, tuple[Tensor, Tensor]] = {}
        target = kwargs.get("device")
        leaves_gpu = self._is_copy and (
            args[0].is_cpu if self._op is aten.copy_.default else target == CPU
        )
        with (
            torch._C.DisableTorchFunction(),
            torch._C._ExcludeDispatchKeyGuard(_NOT_FOR_KERNELS),
        ):
            named = zip(self._names, args, strict=False)
            host_args = [self._down(name, value, twins) for name, value in named]
            for name, value in kwargs.items():
                kwargs[name] = self._down(name, value, twins)
            for position in self._only_tensors:
                if position < len(args) and not isinstance(args[position], Tensor):
                    host_args[position] = _as_tensor(args[position], host_args)
            if self._is_random:
                self._add_generator(host_args, kwargs)
            result = self._compute(host_args, kwargs)
            for twin, original in twins.values():
                _follow(original, twin)
            return result if leaves_gpu else _up(result, twins)

    def _down(self, name: str, value: Any, twins: dict[int, Any]) -> Any:
        if isinstance(value, Tensor):
            if not value.is_cuda:
                self._check_may_mix(name, value)
                return value
            if name not in self._written:
                return as_cpu(value)
            # An empty `out=` argument is for the kernel to resize.
            twin = (
                as_cpu(value)
                if value.numel()
                else torch.empty(value.shape, dtype=value.dtype, device=CPU)
            )
            twins[id(twin)] = twin, value
            return twin
        if type(value) is list:
            if value and type(value[0]) is int:
                return value
            return [self._down(name, item, twins) for item in value]
        if type(value) is torch.device:
            if value.index and value.type == "cuda":
                raise RuntimeError(
                    f"CUDA error: invalid device ordinal. The program asks for {value}, "
                    "and the software GPU is cuda:0 alone."
                )
            return CPU
        return value

    def _check_may_mix(self, name: str, tensor: Tensor) -> None:
        is_scalar = not tensor.dim() and name not in self._written
        is_index = name in _MAY_BE_ON_CPU and self._op._opname != "embedding"
        if not (is_scalar or is_index or self._is_copy):
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two "
                f"devices, cuda:0 and {tensor.device}! (argument {name} of {self._op})"
            )

    def _add_generator(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        position = self._names.index("generator")
        if position < len(args):
            args[position] = args[position] or GENERATOR
        else:
            kwargs["generator"] = kwargs.get("generator") or GENERATOR

    def _compute(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self._is_product and args[0].dtype in _HALVES:
            return self._in_float32(args, kwargs)
        try:
            return self._on_cpu(*args, **kwargs)
        except RuntimeError as error:
            # CUDA has half-precision kernels for some ops that the CPU lacks them for.
            lacks = "not implemented for 'Half'", "not implemented for 'BFloat16'"
            if self._written or not str(error).endswith(lacks):
                raise
        return self._in_float32(args, kwargs)

    def _in_float32(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        dtypes = {a.dtype for a in args if isinstance(a, Tensor)}
        floats = [dtype for dtype in dtypes if dtype.is_floating_point]
        if len(floats) != 1:  # let the kernel raise its own error about the dtypes
            return self._on_cpu(*args, **kwargs)

        def cast(value: Any, old: torch.dtype, new: torch.dtype) -> Any:
            if isinstance(value, (tuple, list)):
                return type(value)(cast(item, old, new) for item in value)
            fits = isinstance(value, Tensor) and value.dtype is old
            return value.to(new) if fits else value

        result = self._on_cpu(*cast(args, floats[0], torch.float32), **kwargs)
        if "out_dtype" in self._names:
            return result.to(args[self._names.index("out_dtype")])
        return cast(result, torch.float32, floats[0])


def _cpu_kernel(op: OpOverload) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NoGpuError(
            f"{op} has a kernel for CUDA only, so the software GPU can't run it. Use a "
            "machine with a GPU for this part of the program."
        )

    if op._overloadname == "dtype" and op._opname in _PRODUCTS:
        return functools.partial(_product_with_dtype, op)
    if torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU"):
        return op._op
    return refuse


def _as_tensor(number: Any, args: list[Any]) -> Tensor | None:
    if number is None:  # an undefined tensor
        return None
    other = next((value for value in args if isinstance(value, Tensor)), number)
    return torch.scalar_tensor(number, dtype=torch.result_type(other, number))


def _product_with_dtype(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    return op.overloadpacket.default(*args[:-1], **kwargs)


def _follow(original: Tensor, twin: Tensor) -> None:
    """Give a tensor the size and memory that a kernel has given its CPU twin."""
    if twin.shape != original.shape or twin.stride() != original.stride():
        if twin.numel() and twin.data_ptr() == original.data_ptr():
            original.as_strided_(twin.shape, twin.stride())
        else:
            original.set_(as_cuda(twin).untyped_storage(), 0, twin.shape, twin.stride())


def _up(value: Any, twins: dict[int, tuple[Tensor, Tensor]]) -> Any:
    if isinstance(value, Tensor):
        if value.layout is not torch.strided:
            raise NoGpuError(
                "The software GPU has no sparse tensors. Keep them on the CPU."
            )
        return twins[id(value)][1] if id(value) in twins else as_cuda(value)
    if isinstance(value, (tuple, list)):
        return type(value)([_up(item, twins) for item in value])
    return value


def _resize(tensor: Tensor, size: list[int], *, memory_format: Any = None) -> Tensor:
    """`resize_`. Memory from DLPack can't grow, so the tensor moves to a larger allocation."""
    if list(tensor.shape) == size and memory_format is None:
        return tensor
    layout = torch.empty(size, device="meta", memory_format=memory_format)
    storage, offset = tensor.untyped_storage(), int(tensor.storage_offset())
    needed = (offset + layout.numel()) * tensor.itemsize
    if needed > storage.nbytes():
        larger = torch.empty(needed, dtype=torch.uint8, device=CUDA)
        larger[: storage.nbytes()] = _bytes_of(storage)
        storage = larger.untyped_storage()
    return tensor.set_(storage, offset, size, layout.stride())


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """Dropout with the GPU's generator. The CPU's kernel would draw from the CPU's."""
    p = 0.0 if train is False else p
    kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0.0), kept


def _bytes_of(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _attention(capability: tuple[int, int]) -> Callable[..., Any]:
    """A replacement for PyTorch's attention kernel, which asks the driver which form to use."""
    op = aten.scaled_dot_product_attention.default
    usual = torch.library.get_kernel(op, "CPU")
    on_the_host = _Kernel(op)

    def attention(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        if not args[0].is_cuda:
            return usual.call_boxed(keys, *args, **kwargs)
        tensors = [value for value in args if isinstance(value, Tensor)]
        is_traced = torch._C._len_torch_dispatch_stack() or not all(
            type(t) in (Tensor, torch.nn.Parameter) and torch._C._has_storage(t)
            for t in tensors
        )
        if is_traced:
            return attention_on_a_gpu(capability, *args, **kwargs)
        is_followed = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
        # args[4] is dropout_p.
        if is_followed or torch._C._is_tracing() or any(args[4:5]):
            return attention_on_a_gpu(None, *args, **kwargs)
        return on_the_host(*args, **kwargs)

    return attention


def hidden_from_dynamo(function: Any) -> Any:
    """Make Dynamo skip `function`, and all that it calls.

    After a graph break, Dynamo compiles each Python frame that starts, but no C function. The
    Python functions that stand in for C functions must be skipped in the same way.
    """
    frames: Any = torch._C._dynamo.eval_frame
    if isinstance(function, FunctionType):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(
            function.__code__, frames._FrameExecStrategy(skip, skip)
        )
    return function


def _register(
    kernels: Iterable[tuple[OpOverload, Any, str]], with_keyset: bool = False
) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # mute the warning that a kernel is overridden
        for op, kernel, key in kernels:
            _library(op.namespace).impl(
                op.name(), key, hidden_from_dynamo(kernel), with_keyset
            )


@functools.cache  # a library's kernels last only as long as it does
def _library(namespace: str) -> Any:
    """A raw library, since `torch.library.Library` refuses ops that torch overrides in Python."""
    return torch._C._dispatch_library("IMPL", namespace, "")


def _op_named(name: str) -> OpOverload:
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    found = getattr(getattr(torch.ops, namespace), packet)
    op: OpOverload = getattr(found, overload or "default")
    return op


def _replace_cuda_kernels(names: Iterable[str]) -> None:
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    ops = (_op_named(name) for name in names if has(name, "CUDA") or name[6:] in _ALSO)
    _register(
        (op, _lazily(op), "CUDA")
        for op in ops
        if not op.is_view and op._opname not in _NO_DATA
    )


def replace_quantize_ops() -> None:
    """Give ModelOpt's ops our references, since their own CUDA kernels need nvcc or Triton."""
    from ..graphs.quantizers import REFERENCES

    known = torch._C._dispatch_get_all_op_names()
    named = {
        n.removesuffix(".default").replace(".", "::"): f for n, f in REFERENCES.items()
    }
    _register((_op_named(n), f, "CUDA") for n, f in named.items() if n in known)


def _lazily(op: OpOverload) -> Callable[..., Any]:
    """Set the kernel up on its first call, since a program uses few of the two thousand ops."""
    kernel = functools.cache(lambda: _Kernel(op))
    return lambda *args, **kwargs: kernel()(*args, **kwargs)


def _following_libraries(load: Callable[..., None]) -> Callable[..., None]:
    """Also replace the CUDA kernels of each extension that is loaded, such as torchvision's.

    Most of those ops have CPU kernels too.
    """

    @functools.wraps(load)
    def load_library(*args: Any, **kwargs: Any) -> None:
        before = set(torch._C._dispatch_get_all_op_names())
        load(*args, **kwargs)
        _replace_cuda_kernels(set(torch._C._dispatch_get_all_op_names()) - before)

    return load_library


def _replace_storage_copies() -> None:
    """Copy storages without the driver, through which `deepcopy` and `torch.load` allocate."""
    storage: Any = torch.UntypedStorage
    clone, to = storage.clone, storage.to

    def copied(self: Any, device: Any) -> Any:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return _bytes_of(self).to(device, copy=True).untyped_storage()

    def clone_anywhere(self: Any) -> Any:
        return copied(self, CUDA) if self.is_cuda else clone(self)

    def to_anywhere(self: Any, *, device: Any, non_blocking: bool = False) -> Any:
        if torch.device(device).type != "cuda":
            return to(self, device=device)
        return self if self.is_cuda else copied(self, device)

    storage.clone, storage.to = map(hidden_from_dynamo, (clone_anywhere, to_anywhere))
    storage.cuda = lambda self, *args, **kwargs: self.to(device=CUDA)


def install(capability: tuple[int, int]) -> None:
    torch._C._ensureCUDADeviceGuardSet()
    GENERATOR.manual_seed(torch.initial_seed())
    every_op = torch._C._dispatch_get_all_op_names()
    ours = ("aten::", "torchvision::", "torchaudio::")
    _replace_cuda_kernels(name for name in every_op if name.startswith(ours))
    _register(
        [
            (aten.resize_.default, _resize, "CUDA"),
            (aten.native_dropout.default, _dropout, "CUDA"),
            (aten._use_cudnn_ctc_loss.default, lambda *_: False, "CUDA"),
            (aten._use_cudnn_ctc_loss.Tensor, lambda *_: False, "CUDA"),
            (aten.record_stream.default, lambda *_: None, "CUDA"),
        ]
    )
    attention = aten.scaled_dot_product_attention.default
    _register(
        [(attention, _attention(capability), "CompositeImplicitAutograd")],
        with_keyset=True,
    )
    _replace_storage_copies()
    ops: Any = type(torch.ops)
    ops.load_library = _following_libraries(ops.load_library)
