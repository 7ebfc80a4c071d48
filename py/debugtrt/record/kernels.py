"""Get a built engine's kernels, without loading it or keeping any of its weights."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ..format.kernels import KernelList, from_layer_information, read_plan
from ..graphs.hook_api import GraphHookInfo
from ..nogpu import mode
from .environment import versions
from .plain_data import outside_text


def kernels_of_build(info: GraphHookInfo) -> KernelList:
    if info.is_refit:
        return KernelList(
            not_available="a refit keeps the kernels of the original compile"
        )
    return kernels_of(info.engine, lambda: info.plan)


def kernels_of(
    engine: Any, get_plan: Callable[[], bytes | None] | None = None
) -> KernelList:
    """`engine` is a runtime module, or the bare engine that a reloaded program has.

    It is None where a compile gives a plan and no module. `get_plan` then returns that.
    """
    get_plan = get_plan or (lambda: getattr(engine, "serialized_engine", None))
    try:
        inspected = None if engine is None or mode.active else _inspect(engine)
        if inspected is not None and inspected.read_from == "inspector":
            return inspected
        # Without debug=True the inspector gives names alone, but a plan has the metadata.
        # Asking for a loaded engine's plan may copy it, so only ask for a readable one.
        planned = KernelList(
            not_available="classic TensorRT lists kernels only for a loaded engine"
        )
        if "tensorrt_rtx" in versions() and (plan := get_plan()):
            planned = read_plan(bytes(plan))
        return planned if planned.rows or inspected is None else inspected
    except Exception as error:  # the rest of the recording is still worth having
        cause = outside_text(error).partition("\n")[0]
        return KernelList(not_available=f"reading them raised: {cause}")


def _inspect(engine: Any) -> KernelList | None:
    if not hasattr(engine, "get_layer_info"):
        text = engine.get_engine_layer_info()
    elif engine.engine is None:
        return None  # Asking would load the engine, which defeats `lazy_engine_init`.
    else:
        text = engine.get_layer_info()
    return from_layer_information(json.loads(text, strict=False))
