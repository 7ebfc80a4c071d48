"""What every Python process of a launched program runs first.

`launch.child` puts this folder on PYTHONPATH, so it reaches workers however they are started. It
imports only what Python has loaded already, since any other import could hide a module of the
program's. debugtrt itself is loaded only when the process imports torch.

Any Python 3 on the machine may run this file, so it keeps to syntax that old ones parse.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _BeforeTorch:
    """A meta path finder that loads debugtrt just before torch is imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        if name not in ("torch", "torch_tensorrt") or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        import importlib.util

        if "debugtrt" not in sys.modules:
            # By its path, since a worker may run in an environment without debugtrt.
            file = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "__init__.py")
            spec = importlib.util.spec_from_file_location("debugtrt", file)
            assert spec and spec.loader
            sys.modules["debugtrt"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["debugtrt"])
        importlib.import_module("debugtrt.launch.instrument").start(_PLAN)
        return importlib.util.find_spec(name)  # now with debugtrt's own finders


def _out_of_the_way(descriptor: int) -> int:
    """Move an open file to a high number.

    A daemon closes every descriptor. The next file that it opens gets the lowest number, and
    a stack that is dumped to that number would end up in the program's own data.
    """
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 1024
    high = min(limit, 1024) - 1
    try:
        os.fstat(high)
    except OSError:  # so it is free
        os.dup2(descriptor, high, inheritable=False)
        os.close(descriptor)
        return high
    return descriptor


def _dump_stack_on_death(folder: str) -> None:
    """Have a fatal signal write the Python stack to `folder`/PID.stack."""
    import _signal  # type: ignore[import-not-found]
    import faulthandler

    def own_file() -> int:
        path = os.path.join(folder, str(os.getpid()) + ".stack")
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def after_fork() -> None:
        try:
            # The program may have closed the descriptor, and used its number again.
            if os.path.samestat(os.fstat(descriptor), opened[0]):
                new = own_file()
                os.dup2(new, descriptor, inheritable=False)
                os.close(new)
                opened[0] = os.fstat(descriptor)
        except OSError:
            pass

    descriptor = _out_of_the_way(own_file())
    opened = [os.fstat(descriptor)]
    if not faulthandler.is_enabled():
        faulthandler.enable(descriptor)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=after_fork)
        if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:  # as by `timeout`
            faulthandler.register(_signal.SIGTERM, descriptor, False, chain=True)


_PLAN = os.environ.get("_DEBUGTRT_PLAN")
_STACKS = os.environ.get("_DEBUGTRT_STACKS")
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if _PLAN and _STACKS and sys.version_info >= (3, 10):
    sys.meta_path.insert(0, _BeforeTorch())
    try:  # noqa: SIM105
        _dump_stack_on_death(_STACKS)
    # The folder is gone, as for a daemon that starts after the run has ended.
    except OSError:
        pass

# Now run the sitecustomize that this one hides. Python ignores the ImportError if there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
