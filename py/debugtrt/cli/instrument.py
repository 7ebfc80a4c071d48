"""What `run` puts on a program's compiles, once the program imports Torch-TensorRT."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import UsageError
from .options import checked_options
from .terminal import printable


class Refusal(BaseException):
    """The command line is wrong. Raised inside the program, which must not catch it."""


class Instruments:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.files: list[Path] = []

    def install(self) -> None:
        from .._attach import attach
        from .._hook_api import interface
        from .._recorder import Recorder
        from ..patch.rewrite import PatchError

        arguments = self._arguments
        try:
            attach()
            options = checked_options(arguments.settings)
        except (PatchError, UsageError) as error:
            raise Refusal(str(error)) from None

        recorder = Recorder(arguments.folder)
        self.files = recorder.files
        hooks: list[Any] = [recorder]
        if sys.stderr.isatty():
            hooks.append(_Progress())
        if arguments.verify:
            from ..diagnose.verify.hook import Verify

            hooks.append(Verify())
        if arguments.check_converters:
            from ..diagnose.converters import check_converters

            hooks.append(check_converters)
            options["dryrun"] = options.get("dryrun") or True
        if arguments.skip_pass:
            hooks.insert(0, self._check_skipped_passes)
            interface.PROCESS_SKIPPED_PASSES.update(arguments.skip_pass)
        interface.PROCESS_HOOKS.extend(hooks)
        if options:
            _override(options)

    def _check_skipped_passes(self, gm: Any, info: Any) -> None:
        """Not before the first compile: the program may register passes of its own."""
        from .._hook_api import passes

        if info.index == 0:
            try:
                passes.check_pass_names(self._arguments.skip_pass)
            except ValueError as error:
                raise Refusal(str(error)) from None


def _override(options: dict[str, Any]) -> None:
    """Make `options` win over what the program passes, on every way into the compiler."""
    from torch_tensorrt.dynamo import _compiler, utils

    from .._hook_api import IN_HOOK
    from ..patch.live import decorate

    def as_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
        def overridden(*args: Any, **kwargs: Any) -> Any:
            return function(
                *args, **(kwargs if IN_HOOK.get() else {**kwargs, **options})
            )

        return overridden

    def as_backend_options(parse: Callable[..., Any]) -> Callable[..., Any]:
        return lambda kwargs: parse({**kwargs.get("options", kwargs), **options})

    decorate(_compiler.compile, as_keywords)
    decorate(_compiler.convert_exported_program_to_serialized_trt_engine, as_keywords)
    decorate(utils.parse_dynamo_kwargs, as_backend_options)


class _Progress:
    """One line on the terminal, which says what stage is running."""

    def before_stage(self, gm: Any, info: Any) -> None:
        line = printable(f"debugtrt: stage {info.index}, {info.phase} {info.name}")
        # The cursor goes back to the margin, so other output overwrites the line.
        print(f"\x1b[K{line[:79]}\r", end="", file=sys.stderr, flush=True)

    def __call__(self, gm: Any, info: Any) -> None:
        print("\x1b[K", end="", file=sys.stderr, flush=True)
