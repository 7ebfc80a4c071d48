"""Make `gm.code` and `gm.forward` match `gm.graph` for a hook, if the hook looks at them.

Passes may leave `recompile()` for later. Calling it before every hook would cost more than
all the rest of the dispatch, so it is called on first use.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx._lazy_graph_module import _LazyGraphModule


@contextmanager
def current_code(gm: torch.fx.GraphModule) -> Iterator[None]:
    cls: Any = type(gm)  # FX gives every GraphModule a class of its own
    forward = vars(cls).get("forward")
    if forward is None or "_code" in vars(cls):
        yield
        return

    def restore() -> None:
        if "_code" in vars(cls):
            del cls._code
            cls.forward = forward

    def on_first_use(name: str) -> property:
        def read(module: torch.fx.GraphModule) -> Any:
            restore()
            module.recompile()
            _LazyGraphModule.force_recompile(module)  # Dynamo's put even that off
            return getattr(module, name)

        def write(module: torch.fx.GraphModule, value: Any) -> None:
            restore()
            setattr(module, name, value)

        return property(read, write)

    cls._code, cls.forward = on_first_use("_code"), on_first_use("forward")
    try:
        yield
    finally:
        restore()
