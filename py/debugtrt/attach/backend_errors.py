"""Let `except GraphHookError` work around a call of a torch.compile model.

Dynamo wraps whatever a backend raises in BackendCompilerFailed, unless it is one already.
So on its way out of the backend, and only there, a hook's error becomes both, and thereby
a RuntimeError. The class has to be made at run time, because a hook may raise its own
subclass of GraphHookError. Pickling or copying gives the plain error back.
"""

from __future__ import annotations

import functools
from types import TracebackType
from typing import Any

from ..core.hook_info import GraphHookError


def let_through_dynamo(
    kind: Any, error: BaseException | None, tb: TracebackType | None
) -> None:
    """An exit callback for the backend's scope."""
    if isinstance(error, GraphHookError) and not hasattr(error, "inner_exception"):
        cls = _as_backend_failure(kind)
        both = cls.__new__(cls, *error.args)
        vars(both).update(vars(error), backend_name="tensorrt")
        vars(both).update(inner_exception=error, first_useful_frame=None)
        raise both.with_traceback(tb) from error.__cause__


@functools.cache
def _as_backend_failure(kind: Any) -> Any:
    from torch._dynamo.exc import BackendCompilerFailed

    def reduce(self: BackendCompilerFailed) -> object:
        return self.inner_exception.__reduce__()

    members = {"__module__": kind.__module__, "__reduce__": reduce}
    return type(kind.__name__, (kind, BackendCompilerFailed), members)
