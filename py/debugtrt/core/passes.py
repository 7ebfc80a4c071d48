"""Run a pass manager's passes as stages, and switch passes off."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .dispatch import IN_HOOK, RUN, Run, hooks_for
from .hooks import PROCESS_SKIPPED_PASSES, SKIPPED_PASSES, Phase, name_of
from .scope import current_scope


def _managers() -> tuple[Any, Any]:
    from torch_tensorrt.dynamo import lowering

    return lowering.ATEN_PRE_LOWERING_PASSES, lowering.ATEN_POST_LOWERING_PASSES


def start_passes(manager: Any, gm: Any, settings: Any) -> None:
    """Outside a compile, let the hooks see the passes of this one call of `manager`."""
    hooks = hooks_for(settings) if RUN.get() is None else ()
    if not hooks or not isinstance(gm, torch.fx.GraphModule):
        return
    early = manager is _managers()[0]
    run = Run(hooks, gm, settings, Phase.PRE_LOWERING if early else Phase.POST_LOWERING)
    RUN.set_for_scope(run)

    def on_exit(kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:
            run.fail(error)

    current_scope().exits.push(on_exit)


def run_pass(lowering_pass: Callable[[Any, Any], Any], gm: Any, settings: Any) -> Any:
    name = name_of(lowering_pass)
    skipped = name in (SKIPPED_PASSES.get() or ()) or (
        name in PROCESS_SKIPPED_PASSES and not IN_HOOK.get()
    )
    run = RUN.get()
    if run is None or run.busy or not isinstance(gm, torch.fx.GraphModule):
        return gm if skipped else lowering_pass(gm, settings)
    stage = run.begin(
        name,
        gm,
        is_pass=True,
        skipped=skipped,
        changes_precision=name == "rule_based_autocast" and settings.enable_autocast,
    )
    return run.perform(stage, lambda: gm if skipped else lowering_pass(gm, settings))


def check_pass_names(names: Iterable[str]) -> None:
    valid = sorted({name_of(p) for manager in _managers() for p in manager.passes})
    for name in names:
        if name not in valid:
            raise ValueError(
                f"There is no lowering pass named {name!r}. "
                f"Choose from: {', '.join(valid)}."
            )


@contextmanager
def skip_passes(*names: str) -> Iterator[None]:
    """Switch the named lowering passes off for this thread's compiles inside the block."""
    check_pass_names(names)
    with SKIPPED_PASSES.set_to((SKIPPED_PASSES.get() or frozenset()).union(names)):
        yield
