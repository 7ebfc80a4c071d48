"""Attach the patch to Torch-TensorRT, now or when it is imported, and detach it again."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..format.announce import announce
from ..format.collector import without_gc
from ..nogpu import mode
from ..patch.fork_modules import ForkModules
from .import_hook import AroundImport

_MODELOPT = "modelopt.torch.quantization.tensor_quant"  # which defines the quantize ops
_lock = threading.RLock()
_wanted = True
_undo: ExitStack | None = None
_compiles = 0  # calls of entry points that are under way, in any thread
_waiting: list[Callable[[], None]] = []


def attach() -> None:
    """Patch Torch-TensorRT if it is imported, and otherwise when it is.

    `import debugtrt` does this, so call it only after `detach()`. Raises PatchError, and
    leaves Torch-TensorRT as it was, if the patch does not fit the installed release.
    """
    global _wanted, _undo
    with _lock:
        _wanted = True
        _keep_helper_frames()
        if _undo is not None or "torch_tensorrt" not in sys.modules:
            return
        from ..patch import helper_frames, live
        from ..patch.installed import installed
        from ..patch.rewrite import rewrite

        package = installed()
        if package is None:
            return
        with without_gc():  # parsing makes many syntax-tree objects
            _undo = live.apply(rewrite(package, is_live=True))
        helper_frames.obey_name_layers(_undo)
        from . import core_patches, dynamo_watch, early_failures, wishes

        core_patches.extend_core(_undo)
        early_failures.watch_upstream(_undo)
        wishes.watch_wishes(_undo)
        dynamo_watch.watch_dynamo(_undo)


def detach() -> None:
    """Give Torch-TensorRT and torch their own code back. The no-GPU mode, if on, stays on.

    During a compile, this takes effect when the compile ends.
    """
    global _wanted, _undo
    with _lock:
        _wanted = False
        # A running compile still needs the names that the patch brought in.
        if _compiles:
            return
        _keep_helper_frames()
        if _undo is not None:
            _undo.close()
            _undo = None


@contextmanager
def staying_attached() -> Iterator[None]:
    """Put off any `detach()` until the block has ended."""
    global _compiles
    with _lock:
        _compiles += 1
    try:
        yield
    finally:
        with _lock:
            _compiles -= 1
            if not _wanted:
                detach()


def require_attached() -> None:
    """Raise PatchError now, rather than let a hook go uncalled."""
    if _wanted:
        attach()


def when_imported(action: Callable[[], None]) -> None:
    """Call `action` once Torch-TensorRT is imported and patched."""
    if "torch_tensorrt" in sys.modules:
        action()
    else:
        _waiting.append(action)


def on_import() -> None:
    sys.meta_path.insert(0, ForkModules())
    AroundImport("torch", _importing_torch).install()
    AroundImport("torch_tensorrt", _importing_upstream).install()
    AroundImport("triton", _importing_triton).install()
    AroundImport(_MODELOPT, _importing_modelopt).install()
    if sys.modules.get("torch") and "torch_tensorrt" not in sys.modules:
        _start_software_gpu(may_ask_the_driver=False)
    _attach_or_warn()


def _attach_or_warn() -> None:
    try:
        require_attached()
    except Exception as error:
        from ..patch.rewrite import PatchError

        if not isinstance(error, PatchError):
            raise
        message = f"debugtrt is not attached, so no hook will be called. {error}"
        # Print this, since upstream routes warnings to a logger that may have no handler.
        print(message, file=sys.stderr)


def _keep_helper_frames() -> None:
    """Install or remove `helper_frames`, without waiting for Torch-TensorRT's import.

    A program may call `torch.export` itself, before it imports Torch-TensorRT.
    """
    if "torch.fx" in sys.modules:
        from ..patch import helper_frames

        if _wanted:
            helper_frames.install()
        else:
            helper_frames.remove()


@contextmanager
def _importing_torch() -> Iterator[None]:
    yield
    _start_software_gpu(may_ask_the_driver=False)
    # If Torch-TensorRT is being imported, it attaches when that import ends.
    if "torch_tensorrt" not in sys.modules:
        _keep_helper_frames()


@contextmanager
def _importing_triton() -> Iterator[None]:
    yield
    _refuse_triton()


def _start_software_gpu(may_ask_the_driver: bool) -> None:
    mode.start_software_gpu(may_ask_the_driver)
    _refuse_triton()
    _stand_in_for_modelopt()


@contextmanager
def _importing_modelopt() -> Iterator[None]:
    yield
    _stand_in_for_modelopt()


def _stand_in_for_modelopt() -> None:
    if mode.has_software_gpu and _MODELOPT in sys.modules:
        from ..nogpu import tensors

        tensors.replace_quantize_ops()


def _refuse_triton() -> None:
    if mode.has_software_gpu and "triton" in sys.modules:
        from ..nogpu import cuda

        cuda.refuse_triton()


@contextmanager
def _importing_upstream() -> Iterator[None]:
    _start_software_gpu(may_ask_the_driver=True)
    chosen = mode.choose()
    if chosen is None:
        yield
    else:
        from ..nogpu import placement

        announce(chosen.announcement())
        with placement.while_importing(chosen):
            yield
        from ..nogpu import builds, runtime, tracing  # they need Torch-TensorRT

        placement.after_import(chosen)
        builds.install(chosen)
        runtime.install(chosen)
        tracing.install(chosen)
        mode.active = chosen
    _attach_or_warn()
    while _waiting:
        _waiting.pop(0)()
