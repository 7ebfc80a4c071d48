"""The graph hook."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

from torch.fx import GraphModule

from ...format.findings import Finding
from ...graphs.calls import Call
from ...graphs.hook_api import GraphHookInfo, Phase, first_line
from ...graphs.operations import without_default_device
from .calls import CallOptions
from .comparison import Tolerance
from .compile_check import CompileCheck
from .findings import VerificationError, error_for, not_checked
from .graph_check import GraphCheck
from .runner import EngineRunner
from .submodule_check import SubmoduleCheck


class Verify:
    """A graph hook that finds the stage, converter or engine that changed the numbers.

    ::

        torch_tensorrt.compile(model, inputs=[x], graph_hooks=[debugtrt.Verify()])

    It runs each changed graph on the example inputs, each converted node's TensorRT layers
    on the CPU and, on a GPU, each engine. The first that differs raises `VerificationError`.

    Args:
        rtol: The relative tolerance for floats. By default it follows the dtype.
        atol: The absolute one. By default it follows the dtype and the tensor's scale.
        collect: Raise nothing, and go on to find every difference.
        memory_budget: With dynamic sizes, the bytes that any one tensor may grow to.
        calls: Also check each call of the compiled model, or this many of them.
        save_call: A `.pt2` file to write the model to, with its first wrong call as the example.

    Attributes:
        findings: What it has found in all its compiles, and what it could not check.
    """

    uses_code = False  # it interprets graphs, and never calls `gm.forward`

    def __init__(
        self,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        collect: bool = False,
        memory_budget: int = 64 << 20,
        calls: bool | int = False,
        save_call: str | os.PathLike[str] | None = None,
    ) -> None:
        numbers = {"rtol": rtol, "atol": atol, "memory_budget": memory_budget}
        for name, value in numbers.items():
            optional = value is None and name != "memory_budget"
            if not optional and not (isinstance(value, Real) and value >= 0):
                raise ValueError(f"{name} is {value!r}. Give a number, 0 or more.")
        if not isinstance(calls, int) or calls < 0:
            raise ValueError(
                f"calls is {calls!r}. Give True, or how many calls to check."
            )
        self._calls = math.inf if calls is True else calls
        self._save_call = None if save_call is None else Path(save_call).absolute()
        self.findings: list[dict[str, Any]] = []
        self._tolerance = Tolerance(rtol, atol)
        self._collect = collect
        self._budget = memory_budget
        self._checks: dict[int, CompileCheck] = {}  # by compile id

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.compile_id in self._checks:
            with self._giving_up_on_errors(info):
                for found in self._checks[info.compile_id].before_stage(gm, info):
                    self._note(found, info)

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.error is not None:
            failed = self._checks.pop(info.compile_id, None)
            if failed is not None and isinstance(info.error, Exception):
                with self._giving_up_on_errors(info):
                    for found in failed.after_failure():
                        self._note(found, info)
            return
        if info.phase is Phase.INPUT:
            graphs = GraphCheck(gm, self._tolerance, keep=bool(self._calls))
            self._checks[info.compile_id] = CompileCheck(graphs, self._submodules())
        if info.compile_id not in self._checks:
            if info.changed or info.is_build:
                self._note(
                    not_checked(info, "there is nothing to compare it with."), info
                )
            return
        check = self._checks[info.compile_id]
        if info.phase is Phase.COMPILED:
            del self._checks[info.compile_id]
        with self._giving_up_on_errors(info):
            for found in check.after_stage(gm, info):
                self._note(found, info)
            if info.phase is Phase.COMPILED:
                self._note(check.summary(info), info)
                options = CallOptions(
                    self._calls,
                    self._tolerance,
                    self._submodules,
                    self._save_call,
                    self._note_call,
                    self._keep_tally,
                )
                check.watch_calls(gm, info, options)

    def _submodules(self) -> SubmoduleCheck:
        return SubmoduleCheck(self._tolerance, self._runner(), self._budget)

    def _note_call(self, found: Finding, call: Call | None) -> None:
        self.findings.append(found.for_users())
        if found.is_fault and not self._collect:
            raise error_for(found)

    def _keep_tally(self, summary: dict[str, Any]) -> None:
        self.findings.append(summary)

    def _runner(self) -> EngineRunner:
        return EngineRunner.for_this_process()

    @contextmanager
    def _giving_up_on_errors(self, info: GraphHookInfo) -> Iterator[None]:
        try:
            with without_default_device():
                yield
        except VerificationError:
            raise
        except Exception as error:  # such as memory running out; the compile can go on
            self._checks.pop(info.compile_id, None)
            reason = f"Verify gave up on this compile after {first_line(error)}"
            self._note(not_checked(info, reason), info)

    def _note(self, found: Finding, info: GraphHookInfo) -> None:
        self.findings.append(found.for_users())
        info.findings.append(self.findings[-1])
        if found.is_fault and not (self._collect or info.error):
            raise error_for(found)


class VerifyProgram(Verify):
    """For `debugtrt run`. A wrong call is recorded, and the program goes on with its result."""

    def _note_call(self, found: Finding, call: Call | None) -> None:
        pass

    def _keep_tally(self, summary: dict[str, Any]) -> None:
        pass
