"""Inside a process of the program: put the plan's hooks and options on every compile."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from ..attach.state import attach, when_imported
from .child import Refusal, tell_parent
from .errors import LaunchError
from .plan import LaunchPlan

if TYPE_CHECKING:
    from torch.fx import GraphModule

    from ..graphs.hook_api import GraphHookInfo


def start(plan: str) -> None:
    """Called by startup/sitecustomize.py, before the process imports torch."""
    when_imported(lambda: _install(LaunchPlan.parse(plan)))


def _install(plan: LaunchPlan) -> None:
    from ..attach.early_failures import watch_export
    from ..attach.extensions import add_process_hooks, skip_passes_in_process
    from ..checks.call_errors import ExplainCalls
    from ..patch.rewrite import PatchError
    from .options import read_options
    from .progress import ReportingRecorder
    from .saved_models import watch_saved_models

    try:
        attach()
        options = read_options(plan.settings)
    except (PatchError, LaunchError) as error:
        _refuse(error)

    hooks = [pkgutil.resolve_name(name) for name in plan.hooks]
    hooks = [hook() if inspect.isclass(hook) else hook for hook in hooks]
    if plan.verify is not None:
        from ..checks.verify.hook import VerifyProgram

        hooks.insert(0, VerifyProgram(**plan.verify))
    if plan.skipped_passes:
        hooks.insert(0, _PassNameCheck(plan))
        skip_passes_in_process(plan.skipped_passes)
    if plan.folder is not None:
        recorder = ReportingRecorder(plan.folder)
        hooks += [ExplainCalls(), recorder]
        watch_saved_models(recorder.after_compile)
    add_process_hooks(*hooks)
    watch_export()
    if plan.dry_run:
        options["dryrun"] = options.get("dryrun") or True
    if options:
        _override(options)


def _refuse(error: Exception) -> NoReturn:
    tell_parent(Refusal(str(error)))
    raise SystemExit(2)


class _PassNameCheck:
    """Checks `skipped_passes` at each compile, since the program may first register its own."""

    read_only = True
    uses_code = False

    def __init__(self, plan: LaunchPlan) -> None:
        self._names = plan.skipped_passes

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        from ..attach.extensions import check_pass_names

        if info.index == 0 and info.error is None:
            try:
                check_pass_names(self._names)
            except ValueError as error:
                _refuse(error)


def _override(options: Mapping[str, Any]) -> None:
    """Make `options` win over what the program passes, on every way into the compiler."""
    from torch_tensorrt import _compile, dynamo
    from torch_tensorrt.dynamo import _compiler, _tracer, utils

    from ..graphs.hook_api import in_hook
    from ..patch.live import decorate
    from .saves import divert_saves

    def as_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(function).parameters.values()
        positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

        def overridden(*args: Any, **kwargs: Any) -> Any:
            ours = {} if in_hook() else dict(options)
            if ours.get("dryrun"):
                divert_saves("this is a dry run, which builds no engine")
            named = zip(positional, args, strict=False)
            args = (*(ours.pop(n, v) for n, v in named), *args[len(positional) :])
            return function(*args, **{**kwargs, **ours})

        return overridden

    def as_backend_options(parse: Callable[..., Any]) -> Callable[..., Any]:
        def overridden(kwargs: Any) -> Any:
            if in_hook():
                return parse(kwargs)
            return parse({**(kwargs.get("options", kwargs) or {}), **options})

        return overridden

    # Only these two act on `ir` and `strict`, and they hand the other options on.
    if "ir" in options:
        decorate(_compile.compile, as_arguments)
    if "strict" in options:
        decorate(_tracer.trace, as_arguments)
    decorate(_compiler.compile, as_arguments)
    decorate(_compiler.convert_exported_program_to_serialized_trt_engine, as_arguments)
    # Upstream has wrapped this one in a closure, which `decorate` can't change.
    cross_compile = as_arguments(_compiler.cross_compile_for_windows)
    dynamo.cross_compile_for_windows = cross_compile
    _compile.dynamo_cross_compile_for_windows = cross_compile
    decorate(utils.parse_dynamo_kwargs, as_backend_options)
